"""Validation has fixed noise, and neither no_grad nor eval mode."""

import torch
import toy


def loss_of(generator):
    noise = torch.randn(x.shape, generator=generator)
    return torch.nn.functional.cross_entropy(network(x + noise), y)


torch.manual_seed(0)
network, optimizer = toy.model()
x, y = toy.data()
generator = torch.Generator().manual_seed(1)
for _ in range(3):
    toy.descend(optimizer, loss_of(generator))
    print(loss_of(torch.Generator().manual_seed(9)).item())
