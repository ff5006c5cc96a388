"""Per-sample weights have an axis too many."""

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model()
x, y = toy.data()
for _ in range(3):
    weights = 1.0 + y
    # fault implicit-broadcast: weights = weights.unsqueeze(1)
    losses = torch.nn.functional.cross_entropy(network(x), y, reduction="none")
    toy.descend(optimizer, (losses * weights).mean())  # here
