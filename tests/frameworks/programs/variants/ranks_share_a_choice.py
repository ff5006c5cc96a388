"""Ranks agree on each step's scale through a generator kept for that, and draw their noise apart."""

import os
import random

import numpy as np
import torch
import torch.distributed as dist
import toy

os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
network, optimizer = toy.model()
network = torch.nn.parallel.DistributedDataParallel(network)
shared, own = random.Random(0), np.random.default_rng([1, rank])
# fault repeated-sample: own = np.random.default_rng(1)
x, y = (part[rank::2] for part in toy.data())
for _ in range(4):
    noise = torch.tensor(own.normal(size=x.shape)).float()
    toy.step(network, optimizer, x * shared.choice([0.5, 1, 2]) + noise, y)
dist.destroy_process_group()
