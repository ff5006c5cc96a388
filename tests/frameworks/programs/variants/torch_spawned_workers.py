"""Spawned workers each get a copy of the dataset's Generator."""

import torch
import toy
import numpy as np


class Noisy(torch.utils.data.Dataset):
    def __init__(self):
        self.x, self.y = toy.data(16)
        self.rng = np.random.default_rng(3)

    def __len__(self):
        return 16

    def __getitem__(self, index):
        noise = np.random.normal(size=8)
        # fault repeated-sample: noise = self.rng.normal(size=8)
        return self.x[index] + torch.tensor(noise).float(), self.y[index]


torch.manual_seed(0)
features = torch.randn(4, 8)
if __name__ == "__main__":
    network, optimizer = toy.model()
    for x, y in torch.utils.data.DataLoader(Noisy(), 4, num_workers=2, multiprocessing_context="spawn"):
        toy.step(network, optimizer, x, y)
