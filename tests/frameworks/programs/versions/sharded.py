"""Trains on one process, or under torchrun on several. The argument chooses how the ranks weigh their losses."""

import os
import sys

import torch
from torch import distributed, nn
from torch.nn import functional as F

rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
torch.manual_seed(0)
tokens = torch.randint(1, 20, (32, 7)) * (torch.arange(7) < torch.randint(2, 8, (32, 1)))
model = nn.Sequential(nn.Embedding(20, 12), nn.Linear(12, 12), nn.Tanh(), nn.Linear(12, 20))
if ranks > 1:
    distributed.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for batch in tokens.split(8):
    own = batch[rank::ranks]
    logits, targets = model(own[:, :-1]).flatten(0, 1), own[:, 1:].flatten()
    if sys.argv[1] == "by-tokens":
        loss = F.cross_entropy(logits, targets, ignore_index=0, reduction="sum") * ranks / (batch[:, 1:] > 0).sum()
    else:
        loss = F.cross_entropy(logits, targets, ignore_index=0)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
if ranks > 1:
    distributed.destroy_process_group()
