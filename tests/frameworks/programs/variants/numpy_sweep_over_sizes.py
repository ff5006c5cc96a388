"""Each width and each activation is trained from the same seed, on purpose."""

import numpy as np


def train(width, activation):
    rng = np.random.default_rng(1)
    hidden = getattr(np, activation)(x @ rng.normal(size=(4, width)))
    weights = np.zeros(width)
    for _ in range(10):
        rows = rng.integers(0, 64, 16)
        weights -= 0.01 * hidden[rows].T @ (hidden[rows] @ weights - y[rows])
    return np.mean((hidden @ weights - y) ** 2)


x = np.random.default_rng(0).normal(size=(64, 4))
y = x.sum(1)
for width in (4, 8):
    for activation in ("tanh", "sin"):
        print(width, activation, train(width, activation))
