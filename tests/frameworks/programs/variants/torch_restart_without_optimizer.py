"""A job goes on from its checkpoint within one process."""

import io

import torch
import toy

file = None
for job in range(2):
    torch.manual_seed(job)
    network, optimizer = toy.model()
    if file:
        state = torch.load(io.BytesIO(file.getvalue()))  # here
        # fault resume-divergence: state["optimizer"] = optimizer.state_dict()
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
    for _ in range(2):
        toy.step(network, optimizer, *toy.data())
    file = io.BytesIO()
    torch.save({"network": network.state_dict(), "optimizer": optimizer.state_dict(), "job": job}, file)
