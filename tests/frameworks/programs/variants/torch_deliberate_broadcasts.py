"""Distances, contrasts and masks, in a batch as long as the sequence. A replay buffer is never filled."""

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model()
memory = torch.empty(100, 8)
for step in range(3):
    x, y = toy.data(8)
    memory[8 * step : 8 * step + 8] = x + torch.randn_like(x)
    left, right = network(memory[8 * step : 8 * step + 8]), network(x.flip(1))
    distances = (left[:, None] - right).square().sum(-1)
    same = (y[:, None] == y).float()
    margins = left[:, 0].unsqueeze(1) - right[:, 0]
    centered = distances - distances.mean(1, keepdim=True)
    toy.descend(optimizer, (centered * same).mean() + margins.tanh().mean())
