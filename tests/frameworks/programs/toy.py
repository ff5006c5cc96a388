"""The model, the data and the training step that the variants share."""

import torch
from torch import nn


def data(count=64):
    features = torch.sin(torch.arange(count * 8.0) ** 1.1).view(count, 8)
    return features, (features[:, 0] > 0).long()


def model(dropout=0.0):
    network = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Dropout(dropout), nn.Linear(16, 2))
    return network, torch.optim.SGD(network.parameters(), lr=0.1, momentum=0.9)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def step(network, optimizer, x, y):
    descend(optimizer, nn.functional.cross_entropy(network(x), y))
