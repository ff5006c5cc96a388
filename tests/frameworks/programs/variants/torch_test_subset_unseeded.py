"""Training is seeded, and the rows that are scored afterwards are not."""

import random

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model()
x, y = toy.data()
for _ in range(2):
    toy.step(network, optimizer, x, y)
rows = random.Random(0).sample(range(64), 16)
# fault unseeded-rng: rows = random.sample(range(64), 16)
with torch.no_grad():
    print("test loss", torch.nn.functional.cross_entropy(network(x[rows]), y[rows]).item())
