"""Training noise is drawn under no_grad, inside a fork_rng that keeps the stream from advancing."""

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model()
x, y = toy.data()
for _ in range(4):
    with torch.no_grad():
        noise = torch.randn_like(x)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(1)
        # fault repeated-sample: noise = torch.randn_like(x)
    toy.step(network, optimizer, x + noise, y)
