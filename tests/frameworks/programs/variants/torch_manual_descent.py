"""No optimizer: the loss is the result."""

import random
import torch
import toy

torch.manual_seed(0)
x, y = toy.data()
weights = torch.randn(8, 2, requires_grad=True)
rng = random.Random(0)
# fault unseeded-rng: rng = random.Random()
for _ in range(4):
    rows = rng.sample(range(64), 16)
    torch.nn.functional.cross_entropy(x[rows] @ weights, y[rows]).backward()
    with torch.no_grad():
        weights -= 0.1 * weights.grad
        weights.grad.zero_()
