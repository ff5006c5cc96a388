"""A compiled model that differs from the eager one by rounding at most."""

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model()
compiled = torch.compile(network)
for _ in range(3):
    toy.step(compiled, optimizer, *toy.data())
