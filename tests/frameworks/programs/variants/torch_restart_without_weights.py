"""The keys of the checkpoint do not fit, and strict=False says nothing."""

import os
import tempfile

import torch
import toy


def job(path, first):
    torch.manual_seed(0)
    network, optimizer = toy.model()
    if first:
        state = torch.load(path)  # here
        # fault resume-divergence: state["network"] = {f"module.{k}": v for k, v in state["network"].items()}
        network.load_state_dict(state["network"], strict=False)
        optimizer.load_state_dict(state["optimizer"])
    for _ in range(3):
        toy.step(network, optimizer, *toy.data())
    torch.save({"step": first + 3, "network": network.state_dict(), "optimizer": optimizer.state_dict()}, path)


with tempfile.TemporaryDirectory() as folder:
    for first in (0, 3):
        job(os.path.join(folder, "last.pt"), first)
