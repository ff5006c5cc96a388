"""torch.Tensor(n) allocates without writing."""

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model()
shift = torch.nn.Parameter(torch.zeros(8))
# fault uninitialized-read: shift = torch.nn.Parameter(torch.Tensor(8))
optimizer.add_param_group({"params": [shift]})
x, y = toy.data()
for _ in range(2):
    toy.step(network, optimizer, (x + shift).tanh(), y)
