"""Each frame of a clip gets the same flip, from a seed that is drawn for the clip."""

import random

import numpy as np
import torch
import toy


class Clips(torch.utils.data.Dataset):
    def __init__(self):
        self.x, self.y = toy.data(32)

    def __len__(self):
        return 32

    def __getitem__(self, index):
        seed, frames = np.random.randint(2**31), []
        # fault repeated-sample: seed = 5
        for frame in self.x[index].view(4, 2):
            random.seed(seed)  # here
            frames.append(frame.flip(0) if random.random() < 0.5 else frame)
        return torch.cat(frames), self.y[index]


torch.manual_seed(0)
np.random.seed(0)
network, optimizer = toy.model()
for x, y in torch.utils.data.DataLoader(Clips(), 8):
    toy.step(network, optimizer, x, y)
