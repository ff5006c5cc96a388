"""Data-parallel training under torchrun or mpirun."""

import os

import torch
import torch.distributed as dist
import toy

rank = int(os.environ.get("RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
dist.init_process_group("gloo", rank=rank, world_size=2)
torch.manual_seed(0)
network, optimizer = toy.model()
network = torch.nn.parallel.DistributedDataParallel(network)
torch.manual_seed(1 + rank)
# fault repeated-sample: torch.manual_seed(1)
x, y = (part[rank::2] for part in toy.data())
for _ in range(6):
    toy.step(network, optimizer, x + torch.randn_like(x), y)
dist.destroy_process_group()
