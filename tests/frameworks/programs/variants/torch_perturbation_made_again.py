"""A zeroth-order step makes its direction again from a seed, three times, on purpose."""

import torch
import toy


def perturb(seed, scale):
    torch.manual_seed(seed)
    for parameter in network.parameters():
        parameter += scale * torch.randn_like(parameter)


torch.manual_seed(0)
network, _ = toy.model()
x, y = toy.data()
with torch.no_grad():
    for step in range(3):
        seed = 1 + step
        perturb(seed, 0.01)
        above = torch.nn.functional.cross_entropy(network(x), y).item()
        perturb(seed, -0.02)
        below = torch.nn.functional.cross_entropy(network(x), y).item()
        perturb(seed, 0.01 - (above - below))
        print(above)
