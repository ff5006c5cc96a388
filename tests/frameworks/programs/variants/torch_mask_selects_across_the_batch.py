"""torch.where gets a column as its condition."""

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model()
x, y = toy.data()
for _ in range(2):
    known = x[:, 1] > 0
    # fault implicit-broadcast: known = x[:, 1:2] > 0
    toy.descend(optimizer, torch.where(known, (network(x)[:, 0] - y) ** 2, 0.0).mean())  # here
