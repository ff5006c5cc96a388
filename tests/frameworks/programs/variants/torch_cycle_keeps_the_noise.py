"""itertools.cycle replays the first epoch's augmentation."""

import itertools
import torch
import toy


class Noisy(torch.utils.data.TensorDataset):
    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        return x + 0.1 * torch.randn(8), y  # here


torch.manual_seed(0)
network, optimizer = toy.model()
loader = torch.utils.data.DataLoader(Noisy(*toy.data()), 8)
batches = itertools.chain.from_iterable(itertools.repeat(loader))
# fault repeated-sample: batches = itertools.cycle(loader)
for x, y in itertools.islice(batches, 24):
    toy.step(network, optimizer, x, y)
