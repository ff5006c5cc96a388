"""Two datasets are made from one seed."""

import numpy as np

train = np.random.default_rng(0).normal(size=(64, 4))
test = np.random.default_rng(1).normal(size=(16, 4))
# fault seed-reuse: test = np.random.default_rng(0).normal(size=(16, 4))
print(np.abs(test - train.mean(0)).mean())
