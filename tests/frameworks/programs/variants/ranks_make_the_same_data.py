"""Each rank makes the whole dataset in its loader's workers, and validates on all of it."""

import os

import numpy as np
import torch
import torch.distributed as dist
import toy

os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
dist.init_process_group("gloo")
torch.manual_seed(0)
network, optimizer = toy.model()
network = torch.nn.parallel.DistributedDataParallel(network)
rank = dist.get_rank()
for epoch in range(3):
    rng = np.random.default_rng(epoch)
    x = torch.tensor(rng.normal(size=(32, 8))).float()[rank::2]
    toy.step(network, optimizer, x, (x[:, 0] > 0).long())
    for x, _ in torch.utils.data.DataLoader(list(zip(*toy.data())), 16):
        print(network.module(x).mean().item())
dist.destroy_process_group()
