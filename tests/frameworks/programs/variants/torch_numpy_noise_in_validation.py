"""NumPy makes the same validation noise in each epoch, before gradients are turned off."""

import numpy as np
import torch
import toy


def validate():
    noise = torch.tensor(np.random.default_rng(9).normal(size=(64, 8))).float()
    with torch.no_grad():
        return network(x + noise).mean().item()


torch.manual_seed(0)
network, optimizer = toy.model()
x, y = toy.data()
for epoch in range(3):
    rng = np.random.default_rng(epoch)
    # fault repeated-sample: rng = np.random.default_rng(1)
    toy.step(network, optimizer, x + torch.tensor(rng.normal(size=(64, 8))).float(), y)
    print(validate())
