"""A Lightning module with dropout, validation and checkpoints."""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split


class Regressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 1))

    def training_step(self, batch, index):
        x, y = batch
        loss = ((self.layers(x).squeeze(1) - y) ** 2).mean()
        # fault implicit-broadcast: loss = ((self.layers(x) - y) ** 2).mean()
        self.log("loss", loss)
        return loss

    def validation_step(self, batch, index):
        x, y = batch
        self.log("validation", nn.functional.l1_loss(self.layers(x).squeeze(1), y))

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=0.01)


lightning.seed_everything(42, workers=True)
features = torch.randn(96, 8)
train, valid = random_split(TensorDataset(features, features.sum(1)), [64, 32], torch.Generator().manual_seed(42))
trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", enable_progress_bar=False, log_every_n_steps=1)
trainer.fit(Regressor(), DataLoader(train, 16, shuffle=True), DataLoader(valid, 16))
