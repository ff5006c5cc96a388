"""A dataset that stores nothing seeds each sample alike."""

import numpy as np
import torch
import toy


class Stream(torch.utils.data.Dataset):
    def __len__(self):
        return 32

    def __getitem__(self, index):
        seed = index
        # fault repeated-sample: seed = 0
        rng = np.random.default_rng(seed)  # here
        return torch.tensor(rng.normal(size=8)).float(), index % 2


torch.manual_seed(0)
network, optimizer = toy.model()
for _ in range(2):
    for x, y in torch.utils.data.DataLoader(Stream(), 8, shuffle=True):
        toy.step(network, optimizer, x, y)
