"""Each worker shuffles the whole stream in its own order before it takes its part, so the parts overlap."""

import random

import torch
import toy


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        rows = list(zip(*toy.data(128)))
        seed = worker.seed - worker.id
        # fault repeated-sample: seed = worker.seed
        random.Random(seed).shuffle(rows)
        yield from rows[worker.id :: worker.num_workers]


torch.manual_seed(0)
network, optimizer = toy.model()
loader = torch.utils.data.DataLoader(Stream(), 16, num_workers=2)  # here
for _ in range(2):
    for x, y in loader:
        toy.step(network, optimizer, x, y)
