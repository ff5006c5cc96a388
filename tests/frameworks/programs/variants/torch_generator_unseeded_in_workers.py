"""Each sample gets a generator from the system's entropy."""

import numpy as np
import torch
import toy


class Noisy(torch.utils.data.TensorDataset):
    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        rng = np.random.default_rng(torch.randint(2**31, ()).item())
        # fault unseeded-rng: rng = np.random.default_rng()
        return x * rng.uniform(0.5, 1.5), y


torch.manual_seed(0)
network, optimizer = toy.model()
for x, y in torch.utils.data.DataLoader(Noisy(*toy.data()), 16, num_workers=1):
    toy.step(network, optimizer, x, y)
