"""Paired flips, samples made from their index, fixed validation noise, and an unseeded name for the run."""

import random
import time
import torch
import toy
import numpy as np


class Shapes(torch.utils.data.Dataset):
    def __len__(self):
        return 32

    def __getitem__(self, index):
        image = torch.tensor(np.random.default_rng(index).normal(size=8)).float()
        mask = image > 0
        state = torch.get_rng_state()
        image = image.flip(0) if torch.rand(1) < 0.5 else image
        torch.set_rng_state(state)
        mask = mask.flip(0) if torch.rand(1) < 0.5 else mask
        return image, mask[0].long()


print("run", random.randint(0, 10**6), time.time())
torch.manual_seed(42)
train, valid = torch.utils.data.random_split(Shapes(), [24, 8], torch.Generator().manual_seed(42))
loader = torch.utils.data.DataLoader(train, 8, shuffle=True, generator=torch.Generator().manual_seed(42))
network, optimizer = toy.model(dropout=0.1)
for _ in range(3):
    for x, y in loader:
        toy.step(network, optimizer, x, y)
    noise = torch.randn(8, 8, generator=torch.Generator().manual_seed(9))
    for x, y in torch.utils.data.DataLoader(valid, 8):
        with torch.no_grad():
            print(network(x + noise).mean().item())
