"""Noise is added to the gradients under no_grad, from a generator that is made again in each step."""

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model()
x, y = toy.data()
for step in range(3):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(network(x), y).backward()
    generator = torch.Generator().manual_seed(1 + step)
    # fault repeated-sample: generator.manual_seed(1)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.grad += 0.01 * torch.randn(parameter.shape, generator=generator)
    optimizer.step()
