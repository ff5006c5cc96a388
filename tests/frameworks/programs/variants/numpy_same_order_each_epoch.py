"""The generator is seeded inside the loop over epochs."""

import numpy as np

rng = np.random.default_rng(0)
x, weights = rng.normal(size=(64, 4)), np.zeros(4)
for epoch in range(3):
    # fault repeated-sample: rng = np.random.default_rng(1)
    for rows in rng.permutation(64).reshape(4, 16):
        weights -= 0.1 * x[rows].T @ (x[rows] @ weights - x[rows, 0]) / 16
print(weights)
