"""The model is built before the seed is set."""

import torch
import toy

torch.manual_seed(1)
# fault unseeded-rng: torch.seed()
network = torch.nn.Linear(8, 2)  # here
torch.manual_seed(0)
optimizer = torch.optim.Adam(network.parameters())
for x, y in torch.utils.data.DataLoader(list(zip(*toy.data())), 16, shuffle=True):
    toy.step(network, optimizer, x, y)
