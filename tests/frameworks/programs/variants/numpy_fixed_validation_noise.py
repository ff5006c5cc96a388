"""Validation adds the same noise in each epoch, on purpose. Training must not."""

import numpy as np


def validate(weights):
    rng = np.random.default_rng(99)
    noisy = x + 0.1 * rng.normal(size=x.shape)
    return np.mean((noisy @ weights - y) ** 2)


rng = np.random.default_rng(0)
x = rng.normal(size=(64, 4))
y, weights = x.sum(1), np.zeros(4)
for epoch in range(3):
    # fault repeated-sample: rng = np.random.default_rng(1)
    noisy = x + 0.1 * rng.normal(size=x.shape)
    weights -= 0.1 * noisy.T @ (noisy @ weights - y) / 64
    print(epoch, validate(weights))
