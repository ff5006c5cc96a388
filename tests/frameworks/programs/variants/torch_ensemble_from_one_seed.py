"""The members of an ensemble all start from one seed, and so are one model."""

import torch
import toy

for member in range(3):
    torch.manual_seed(member)
    # fault repeated-sample: torch.manual_seed(0)
    network, optimizer = toy.model(dropout=0.2)
    for _ in range(3):
        toy.step(network, optimizer, *toy.data())
