"""One model and one optimizer are put back to their start for each rate, on purpose."""

import copy

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model(dropout=0.2)
start = copy.deepcopy((network.state_dict(), optimizer.state_dict()))
for rate in (0.01, 0.1, 0.3):
    network.load_state_dict(start[0])
    optimizer.load_state_dict(start[1])
    optimizer.param_groups[0]["lr"] = rate
    torch.manual_seed(1)
    for _ in range(3):
        toy.step(network, optimizer, *toy.data())
