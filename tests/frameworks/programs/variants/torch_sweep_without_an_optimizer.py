"""Each rate is tried from the same seed, with updates made by hand."""

import torch
import toy


def train(rate):
    torch.manual_seed(0)
    weights = torch.randn(8, 2, requires_grad=True)
    for _ in range(3):
        torch.nn.functional.cross_entropy((x + torch.randn_like(x)) @ weights, y).backward()
        with torch.no_grad():
            weights -= rate * weights.grad
            weights.grad.zero_()
    return weights.norm().item()


x, y = toy.data()
print([train(rate) for rate in (0.01, 0.1, 0.3)])
