import os

import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
generators = torch.cuda if device == "cuda" else torch
torch.manual_seed(0)
x = torch.randn(32, 8).to(device)
model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Dropout(0.5), torch.nn.Linear(32, 1)).to(device)
optimizer = torch.optim.Adam(model.parameters())
first, restores_generator = 0, True
# fault resume-divergence: restores_generator = False
if os.path.exists("last.pt"):
    saved = torch.load("last.pt", map_location=device)  # here
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    if restores_generator:
        generators.set_rng_state(saved["generator"].cpu())
    first = saved["step"]
for step in range(first, 6):
    loss = (model(x) - x[:, :1]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "generator": generators.get_rng_state()}
    torch.save({**state, "step": step + 1}, "last.pt")  # here
