"""Workers take their number as the seed, in every epoch."""

import random

import torch
import toy


def collate(samples):
    x, y = torch.utils.data.default_collate(samples)
    return x * random.uniform(0.5, 1.5), y


def seed_worker(worker):
    random.seed(torch.initial_seed())
    # fault repeated-sample: random.seed(worker)


torch.manual_seed(0)
network, optimizer = toy.model()
loader = torch.utils.data.DataLoader(
    list(zip(*toy.data())), 16, num_workers=2, collate_fn=collate, worker_init_fn=seed_worker
)
for _ in range(2):
    for x, y in loader:
        toy.step(network, optimizer, x, y)
