"""Trains on inputs with added noise. The planted fault: each loader worker gets a copy of one generator."""

import numpy as np
import torch

torch.manual_seed(0)
rng = np.random.default_rng(0)
inputs = torch.randn(64, 8)


def add_noise(rows):
    return torch.stack(rows) + torch.tensor(rng.normal(0, 0.1, (len(rows), 8))).float()


model = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = torch.utils.data.DataLoader(inputs, batch_size=16, num_workers=2, collate_fn=add_noise)
for batch in loader:
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(batch), batch).backward()
    optimizer.step()
