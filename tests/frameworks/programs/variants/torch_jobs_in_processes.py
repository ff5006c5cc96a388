"""Each job is a process of its own, which goes on from the last one's checkpoint."""

import multiprocessing
import os
import tempfile

import torch
import toy


def job(path):
    torch.manual_seed(0)
    x = torch.randn(64, 8)
    network, optimizer = toy.model(dropout=0.2)
    if os.path.exists(path):
        state = torch.load(path)  # here
        # fault resume-divergence: state["rng"] = torch.get_rng_state()
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
        torch.set_rng_state(state["rng"])
    for _ in range(3):
        toy.step(network, optimizer, x, (x[:, 0] > 0).long())
    torch.save(
        {"network": network.state_dict(), "optimizer": optimizer.state_dict(), "rng": torch.get_rng_state()}, path
    )


with tempfile.TemporaryDirectory() as folder:
    for _ in range(2):
        process = multiprocessing.get_context("fork").Process(target=job, args=(os.path.join(folder, "last.pt"),))
        process.start()
        process.join()
