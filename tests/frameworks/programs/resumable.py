"""Saves a checkpoint after each epoch of two steps, and goes on from it when it is there."""

import os
import sys

import torch
import toy

path = os.path.join(sys.argv[1], "last.pt")
torch.manual_seed(0)
network, optimizer = toy.model(dropout=0.2)
start = 0
if os.path.exists(path):
    state = torch.load(path)  # here
    # fault resume-divergence: state["optimizer"] = optimizer.state_dict()
    network.load_state_dict(state["network"])
    optimizer.load_state_dict(state["optimizer"])
    torch.set_rng_state(state["rng"])
    start = state["epoch"] + 1
for epoch in range(start, 4):
    for _ in range(2):
        toy.step(network, optimizer, *toy.data())
    state = {"network": network.state_dict(), "optimizer": optimizer.state_dict(), "rng": torch.get_rng_state()}
    torch.save({**state, "epoch": epoch}, path)
