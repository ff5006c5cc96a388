"""An endless loader made with itertools.cycle. Cycling over data that is neither shuffled nor augmented is fine."""

from itertools import cycle
import torch
import toy


def endless(loader):
    while True:
        yield from loader


torch.manual_seed(0)
network, optimizer = toy.model(dropout=0.1)
dataset = torch.utils.data.TensorDataset(*toy.data())
shuffled = torch.utils.data.DataLoader(dataset, 8, shuffle=True)
batches = endless(shuffled)
# fault repeated-sample: batches = cycle(shuffled)
in_order = cycle(torch.utils.data.DataLoader(dataset, 16))
for _ in range(24):
    toy.step(network, optimizer, *next(batches))  # here
    toy.step(network, optimizer, *next(in_order))
