"""Ranks average their gradients by hand, and make their data from one seed."""

import os

import torch
import torch.distributed as dist

os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
x = torch.stack([torch.randn(8) for _ in range(64)])[rank::2]
weights = torch.randn(8, requires_grad=True)
torch.manual_seed(1 + rank)
# fault repeated-sample: torch.manual_seed(1)
for _ in range(4):
    (gradient,) = torch.autograd.grad(((x + torch.randn_like(x)) @ weights - 1).square().mean(), weights)
    dist.all_reduce(gradient)
    weights.data -= 0.05 * gradient
print(weights)
dist.destroy_process_group()
