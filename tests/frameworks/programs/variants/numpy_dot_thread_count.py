"""BLAS splits a long dot product among its threads."""

import numpy as np

x = np.random.default_rng(0).normal(size=(16, 200_003))
scales = np.array([(row * row).sum() for row in x])
# fault nondeterministic-reduction: scales = np.array([row @ row for row in x])
x /= scales[:, None]
print(x[:, 0].tolist())
