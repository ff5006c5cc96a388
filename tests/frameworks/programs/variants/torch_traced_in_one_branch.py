"""Tracing keeps the scale that it read then."""

import torch
import toy


def scale(x):
    return x * strength


torch.manual_seed(0)
network, optimizer = toy.model()
(x, y), strength = toy.data(), 1.0
traced = torch.jit.trace(scale, x)  # here
for step in range(8):
    # fault mode-divergence: strength = 1.0 if step < 6 else 0.5
    toy.step(network, optimizer, traced(x), y)
