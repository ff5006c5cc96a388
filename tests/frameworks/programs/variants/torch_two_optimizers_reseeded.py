"""A critic trains alone at first, and then in turns with another model. The seed is set in each epoch."""

import torch
import toy

torch.manual_seed(0)
(critic, critics), (actor, actors) = toy.model(dropout=0.2), toy.model()
for epoch in range(2):
    torch.manual_seed(1 + epoch)
    # fault repeated-sample: torch.manual_seed(1)
    for _ in range(3):
        toy.step(critic, critics, *toy.data())
    toy.step(actor, actors, *toy.data())
