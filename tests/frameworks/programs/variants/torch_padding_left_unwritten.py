"""A batch is padded in an empty NumPy array."""

import numpy as np
import torch
import toy


def pad(rows):
    batch = np.zeros((len(rows), 8), "f4")
    # fault uninitialized-read: batch = np.empty((len(rows), 8), "f4")
    for index, row in enumerate(rows):
        batch[index, : len(row)] = row
    return torch.from_numpy(batch)


torch.manual_seed(0)
network, optimizer = toy.model()
for x in torch.utils.data.DataLoader([np.ones(1 + n % 8) for n in range(32)], 16, collate_fn=pad):
    toy.step(network, optimizer, x.tanh(), torch.arange(16) % 2)
