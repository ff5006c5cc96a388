"""Each job makes and splits the data from the seed before it loads the checkpoint."""

import os
import tempfile

import torch
import toy


def job(path):
    torch.manual_seed(0)
    x = torch.randn(64, 8)
    train, _ = torch.utils.data.random_split(list(zip(x, (x[:, 0] > 0).long())), [48, 16])
    network, optimizer = toy.model(dropout=0.2)
    if os.path.exists(path):
        state = torch.load(path)  # here
        # fault resume-divergence: state["rng"] = torch.get_rng_state()
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
        torch.set_rng_state(state["rng"])
    for batch in torch.utils.data.DataLoader(train, 16, shuffle=True):
        toy.step(network, optimizer, *batch)
    torch.save(
        {"network": network.state_dict(), "optimizer": optimizer.state_dict(), "rng": torch.get_rng_state()}, path
    )


with tempfile.TemporaryDirectory() as folder:
    for _ in range(3):
        job(os.path.join(folder, "last.pt"))
