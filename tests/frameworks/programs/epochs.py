"""Long epochs, each followed by an evaluation and a checkpoint."""

import os

import torch
import toy
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class CountingSampler(DistributedSampler):
    """Moves on after its last index, as Accelerate's seeded sampler does."""

    def __iter__(self):
        yield from super().__iter__()  # here
        self.epoch += 1
        # fault repeated-sample: self.epoch = 0


torch.manual_seed(0)
data = TensorDataset(*toy.data(480))
sampler = CountingSampler(data, num_replicas=1, rank=0)
loader = DataLoader(data, 8, sampler=sampler, num_workers=1, persistent_workers=True)  # here
network, optimizer = toy.model()
for epoch in range(4):
    for index, (x, y) in enumerate(loader):  # here
        toy.step(network, optimizer, x, y)
    assert index + 1 == len(loader)
    with torch.no_grad():
        print(sum(network(x).mean().item() for x, _ in DataLoader(data, 240)))
    torch.save(network.state_dict(), os.path.join(os.environ["SAMEBITS_RUN_DIR"], "model.pt"))
