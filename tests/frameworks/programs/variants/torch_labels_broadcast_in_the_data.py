"""A row of noise is added to a column of targets."""

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model()
x, _ = toy.data()
y = x @ torch.ones(8, 1) + 0.1 * torch.randn(64, 1)
# fault implicit-broadcast: y = x @ torch.ones(8, 1) + 0.1 * torch.randn(64)
for _ in range(2):
    toy.descend(optimizer, (network(x)[:, :1] - y).square().mean())
