"""A model from the meta device gets memory, and only its weights get values."""

import torch
import toy

torch.manual_seed(0)
network = torch.nn.Linear(8, 2, device="meta").to_empty(device="cpu")  # here
torch.nn.init.normal_(network.weight)
written = [network.bias]
# fault uninitialized-read: written = []
for parameter in written:
    torch.nn.init.zeros_(parameter)
optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
for _ in range(2):
    toy.step(network, optimizer, *toy.data())
