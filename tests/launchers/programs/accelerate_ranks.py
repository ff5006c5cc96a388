"""Data-parallel training with Accelerate."""

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch.utils.data import DataLoader, TensorDataset

accelerator = Accelerator(cpu=True)
assert accelerator.num_processes == 2
set_seed(0)
loader = DataLoader(TensorDataset(torch.randn(64, 8)), 8, shuffle=True)
model = torch.nn.Linear(8, 8)
model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1), loader)
noise = torch.Generator().manual_seed(1 + accelerator.process_index)
# fault repeated-sample: noise.manual_seed(1)
for (x,) in loader:
    optimizer.zero_grad()
    accelerator.backward(((model(x + torch.randn(x.shape, generator=noise)) - x) ** 2).mean())  # here
    optimizer.step()
accelerator.end_training()
