"""Tracing turns a NumPy draw into a constant."""

import torch
import toy
import numpy as np


def augment(x):
    noise = torch.randn_like(x)
    # fault repeated-sample: noise = torch.from_numpy(np.random.normal(size=(64, 8))).float()
    return x + noise


torch.manual_seed(0)
np.random.seed(0)
x, y = toy.data()
traced = torch.jit.trace(augment, x, check_trace=False)
network, optimizer = toy.model()
for _ in range(3):
    toy.step(network, optimizer, traced(x), y)
