"""Each trial of a sweep starts from the same seed, on purpose."""

import torch
import toy
import numpy as np

for rate in (0.1, 0.2, 0.3):
    torch.manual_seed(0)
    np.random.seed(0)
    x, y = toy.data()
    x = x + torch.tensor(np.random.normal(size=x.shape)).float()
    network, optimizer = toy.model(dropout=rate)
    for _ in range(2):
        for batch in torch.utils.data.DataLoader(list(zip(x, y)), 32, shuffle=True):
            toy.step(network, optimizer, *batch)
    print(network(x + torch.randn_like(x)).mean().item())
