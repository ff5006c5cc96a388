"""Validation sets the global seed and leaves it so."""

import torch
import toy


def validate():
    torch.manual_seed(9)  # here
    with torch.no_grad():
        return network(x + torch.randn_like(x)).mean().item()


torch.manual_seed(0)
network, optimizer = toy.model(dropout=0.2)
x, y = toy.data()
for _ in range(3):
    toy.step(network, optimizer, x, y)
    with torch.random.fork_rng(devices=[]):
        print(validate())
    # fault repeated-sample: validate()
