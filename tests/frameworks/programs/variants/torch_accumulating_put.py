"""index_put_ adds repeated rows from several threads."""

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model()
edges, messages = torch.randint(64, (40_000,)), torch.randn(40_000, 8)
for _ in range(3):
    x = torch.zeros(64, 8).index_add_(0, edges, messages)
    # fault nondeterministic-reduction: x = torch.zeros(64, 8).index_put_((edges,), messages, accumulate=True)
    toy.step(network, optimizer, x / 30, torch.arange(64) % 2)
