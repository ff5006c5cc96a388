"""Each rank goes through all the data. That is a choice if their orders differ."""

import os

import torch
import torch.distributed as dist
import toy

os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
dist.init_process_group("gloo")
torch.manual_seed(0)
network, optimizer = toy.model()
network = torch.nn.parallel.DistributedDataParallel(network)
torch.manual_seed(1 + dist.get_rank())
# fault repeated-sample: torch.manual_seed(1)
loader = torch.utils.data.DataLoader(list(zip(*toy.data())), 16, shuffle=True)  # here
for _ in range(2):
    for x, y in loader:
        toy.step(network, optimizer, x, y)
dist.destroy_process_group()
