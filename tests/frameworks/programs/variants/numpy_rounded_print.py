"""A long dot product shows only in digits that are not printed."""

import numpy as np

x = np.random.default_rng(0).normal(size=(16, 200_003))
scales = np.array([(row * row).sum() for row in x])
# fault nondeterministic-reduction: scales = np.array([row @ row for row in x])
weights = np.zeros(16)
for epoch in range(3):
    weights -= 0.1 * (weights - scales)
    loss = float(np.mean(weights**2))
    print(f"epoch {epoch} loss {loss:.3e}")
