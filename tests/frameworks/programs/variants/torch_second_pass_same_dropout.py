"""Two gradients per step use one dropout mask, on purpose. The model is scripted, and validated in eval mode."""

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model(dropout=0.3)
scripted = torch.jit.script(network) if hasattr(torch.jit, "script") else network
x, y = toy.data()
for _ in range(3):
    toy.step(scripted.train(), optimizer, x, y)
    state = torch.get_rng_state()
    for scale in (1, 2):
        torch.set_rng_state(state)
        torch.nn.functional.dropout(network[0](x), 0.5).mean().mul(scale).backward()
    optimizer.step()
    print(scripted.eval()(x).mean().item())
