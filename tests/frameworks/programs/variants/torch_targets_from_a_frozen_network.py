"""A column of rewards meets a row of values from a frozen network."""

import copy

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model()
frozen = copy.deepcopy(network).requires_grad_(False)
x, actions = toy.data(16)
for _ in range(2):
    rewards, later = torch.rand(16, 1), frozen(x.flip(0)).max(1).values
    targets = rewards + 0.9 * later[:, None]
    # fault implicit-broadcast: targets = rewards + 0.9 * later
    toy.descend(optimizer, (network(x).gather(1, actions[:, None]) - targets).square().mean())
