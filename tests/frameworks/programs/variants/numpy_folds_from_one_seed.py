"""Each fold of a cross-validation starts from the same seed, on purpose."""

import numpy as np


class Model:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.weights = self.rng.normal(size=4)

    def fit(self, x, y):
        for _ in range(3):
            for rows in self.rng.permutation(len(x)).reshape(-1, 16):
                self.weights -= 0.01 * x[rows].T @ (x[rows] @ self.weights - y[rows])


x = np.random.default_rng(0).normal(size=(64, 4))
y = x.sum(1)
for fold in range(4):
    held_out = np.arange(64) % 4 == fold
    model = Model(seed=1)
    model.fit(x[~held_out], y[~held_out])
    print(fold, np.abs(x[held_out] @ model.weights - y[held_out]).mean())
