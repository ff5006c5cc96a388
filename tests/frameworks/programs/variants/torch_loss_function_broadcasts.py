"""mse_loss gets a column and a row."""

import torch
import toy

torch.manual_seed(0)
network, optimizer = toy.model()
x, y = toy.data()
for _ in range(3):
    predicted = network(x)[:, 0]
    # fault implicit-broadcast: predicted = network(x)[:, :1]
    toy.descend(optimizer, torch.nn.functional.mse_loss(predicted, y.float()))  # here
