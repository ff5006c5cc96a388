"""A private generator is made again from one seed in each step."""

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model()
x, y = toy.data()
generator = torch.Generator().manual_seed(5)
for _ in range(4):
    # fault repeated-sample: generator = torch.Generator().manual_seed(5)
    toy.step(network, optimizer, x + torch.randn(x.shape, generator=generator), y)
