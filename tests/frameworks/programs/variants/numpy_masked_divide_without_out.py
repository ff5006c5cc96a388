"""A ufunc with `where` leaves the other elements as they were allocated."""

import numpy as np

counts = np.random.default_rng(0).poisson(0.7, 400).astype(float)
weights = np.divide(1, counts, out=np.zeros(400), where=counts > 0)
# fault uninitialized-read: weights = np.divide(1, counts, out=None, where=counts > 0)
print(np.clip(weights, 0, 2).mean())
