"""Layers are initialised in the order of a set."""

import torch
import toy

TASKS = {"colour", "shape", "size", "texture", "weight"}
torch.manual_seed(0)
heads = torch.nn.ModuleDict()
tasks = sorted(TASKS)
# fault unstable-input: tasks = TASKS
for task in tasks:  # here
    heads[task] = torch.nn.Linear(8, 2)
optimizer = torch.optim.SGD(heads["size"].parameters(), lr=0.1)
for _ in range(2):
    toy.step(heads["size"], optimizer, *toy.data())
