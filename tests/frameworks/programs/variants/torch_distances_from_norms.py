"""A distance matrix is made from a column of norms, a row of norms and a product. Pairs are ranked through a view."""

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model()
x, y = toy.data(16)
for _ in range(2):
    left, right = network(x), network(x.flip(1))
    distances = left.square().sum(1, keepdim=True) + right.square().sum(1) - 2 * left @ right.T
    margins = left.sum(1).view(-1, 1) - right.sum(1)
    signs = (y[:, None] - y.flip(0)).sign()
    toy.descend(optimizer, distances.mean() + (margins.tanh() * signs).mean())
