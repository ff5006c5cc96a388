"""Two models are built first, and then each is trained from the same seed, on purpose."""

import torch
import toy

torch.manual_seed(0)
for network, optimizer in [toy.model(dropout=0.2), toy.model(dropout=0.4)]:
    torch.manual_seed(1)
    for _ in range(3):
        toy.step(network, optimizer, *toy.data())
