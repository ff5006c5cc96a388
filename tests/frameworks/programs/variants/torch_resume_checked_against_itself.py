"""A run goes back to its own checkpoint, to show that what follows is the same."""

import torch
import toy


def train(network, optimizer, epochs):
    for _ in range(epochs):
        for x, y in torch.utils.data.DataLoader(list(zip(*toy.data())), 16, shuffle=True):
            toy.step(network, optimizer, x, y)


torch.manual_seed(0)
network, optimizer = toy.model(dropout=0.2)
train(network, optimizer, 1)
torch.save([network.state_dict(), optimizer.state_dict(), torch.get_rng_state()], "middle.pt")
train(network, optimizer, 2)
resumed, optimizer = toy.model(dropout=0.2)
weights, slots, state = torch.load("middle.pt")
resumed.load_state_dict(weights)
optimizer.load_state_dict(slots)
torch.set_rng_state(state)
train(resumed, optimizer, 2)
assert torch.equal(network[0].weight, resumed[0].weight)
