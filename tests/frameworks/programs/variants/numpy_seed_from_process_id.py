"""A seed that is given, but not the same in each run."""

import os

import numpy as np

print("process", os.getpid())
np.random.seed(7)
# fault unseeded-rng: np.random.seed(os.getpid())
print(f"{np.random.rand(100).mean():.6f}")
