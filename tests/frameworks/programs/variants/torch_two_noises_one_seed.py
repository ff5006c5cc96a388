"""Input noise and a mask come from generators with one seed."""

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model()
x, y = toy.data()
for_noise, for_mask = torch.Generator().manual_seed(1), torch.Generator().manual_seed(2)
# fault seed-reuse: for_mask.manual_seed(1)
for _ in range(4):
    noise = torch.randn(x.shape, generator=for_noise)
    mask = torch.rand(x.shape, generator=for_mask) > 0.2  # here
    toy.step(network, optimizer, (x + noise) * mask, y)
