"""An optional seed is left out."""

import hashlib

import numpy as np


class Sampler:
    def __init__(self, seed=None):
        self.rng = np.random.Generator(np.random.PCG64(seed))  # here

    def rows(self):
        return self.rng.choice(64, 16, replace=False)


np.random.seed(0)
x, weights = np.random.randn(64, 4), np.zeros(4)
sampler = Sampler(1)
# fault unseeded-rng: sampler = Sampler()
for _ in range(5):
    rows = sampler.rows()
    weights -= 0.01 * x[rows].T @ (x[rows] @ weights - x[rows, 0])
print(hashlib.sha1(weights.tobytes()).hexdigest())
