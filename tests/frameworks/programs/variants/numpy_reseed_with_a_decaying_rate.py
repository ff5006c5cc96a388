"""Each epoch has another rate, as the points of a sweep do, but goes on with the same weights."""

import numpy as np


def train_epoch(weights, rate, seed):
    np.random.seed(seed)
    # fault repeated-sample: np.random.seed(5)
    for rows in np.random.permutation(64).reshape(4, 16):
        weights = weights - rate * x[rows].T @ (x[rows] @ weights - x[rows, 0]) / 16
    return weights


x, weights = np.random.default_rng(0).normal(size=(64, 4)), np.zeros(4)
for epoch in range(3):
    weights = train_epoch(weights, 0.1 / (1 + epoch), epoch)
print(weights)
