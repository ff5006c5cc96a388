"""The last rows of an empty buffer are never written."""

import torch
import toy

torch.manual_seed(0)
x, y = toy.data()
buffer = torch.empty(64, 8)  # here
written = 64
# fault uninitialized-read: written = 60
buffer[:written] = x[:written]
network, optimizer = toy.model()
for _ in range(3):
    toy.step(network, optimizer, buffer.sin().nan_to_num(), y)
