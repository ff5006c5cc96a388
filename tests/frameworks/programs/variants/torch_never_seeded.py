"""NumPy is seeded, and PyTorch is not."""

import torch
import toy
import numpy as np

np.random.seed(0)
torch.manual_seed(0)
# fault unseeded-rng: torch.seed()
network, optimizer = toy.model()
for _ in range(3):
    toy.step(network, optimizer, *toy.data())
