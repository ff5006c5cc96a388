"""Lightning's DDP on four processes, which it starts itself."""

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset


class Denoiser(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 8)

    def on_train_start(self):
        torch.manual_seed(1 + self.global_rank)
        # fault repeated-sample: torch.manual_seed(1)

    def training_step(self, batch, index):
        (x,) = batch
        return ((self.layer(x + torch.randn_like(x)) - x) ** 2).mean()  # here

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(96, 8)), 8, shuffle=True)
trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", devices=4, strategy="ddp", barebones=True)
trainer.fit(Denoiser(), loader)
