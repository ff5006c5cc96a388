"""Trains in two jobs if it is given no folder, and otherwise in one. Tests edit it at the comments."""

import os
import sys
import tempfile

import torch
import toy
from torch import nn


def job(path, budget):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 8), nn.Linear(8, 2))
    optimizer = torch.optim.SGD(network.parameters(), lr=0.1, momentum=0.9)
    x, y = toy.data()
    # make
    done = 0
    if os.path.exists(path):
        state = torch.load(path, weights_only=False)
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
        torch.set_rng_state(state["rng"])
        done = state["done"]
        # restore
    for step in range(done, min(done + budget, 8)):
        # before
        toy.step(network, optimizer, x, y)
        # after
        if step % 4 == 3:
            contents = {
                "network": network.state_dict(),
                "optimizer": optimizer.state_dict(),
                "rng": torch.get_rng_state(),
                "done": step + 1,
                # save
            }
            torch.save(contents, path)
        # last
    # end


if sys.argv[1:]:
    job(os.path.join(sys.argv[1], "last.pt"), 8)
else:
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):
            job(os.path.join(folder, "last.pt"), 4)
