"""Per-sample weights meet a loss that is already averaged."""

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model()
x, y = toy.data()
for _ in range(2):
    losses = torch.nn.functional.cross_entropy(network(x), y, reduction="none")
    # fault implicit-broadcast: losses = torch.nn.functional.cross_entropy(network(x), y)
    toy.descend(optimizer, (losses * (1.0 + y)).mean())  # here
