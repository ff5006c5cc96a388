"""Each rank shuffles with its own seed before it takes its part, so the parts overlap."""

import os

import torch
import torch.distributed as dist
import toy

os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
dist.init_process_group("gloo")
torch.manual_seed(0)
network, optimizer = toy.model()
network = torch.nn.parallel.DistributedDataParallel(network)
data = list(zip(*toy.data(128)))
sampler = torch.utils.data.DistributedSampler(data, seed=1)
# fault repeated-sample: sampler.seed += 100 * dist.get_rank()
loader = torch.utils.data.DataLoader(data, 16, sampler=sampler)  # here
for epoch in range(2):
    sampler.set_epoch(epoch)
    for x, y in loader:
        toy.step(network, optimizer, x, y)
dist.destroy_process_group()
