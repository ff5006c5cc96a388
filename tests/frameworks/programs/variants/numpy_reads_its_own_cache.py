"""A second run finds the first one's file."""

import os
import numpy as np

path = os.path.join(os.environ["SAMEBITS_RUN_DIR"], "weights.npy")
# fault unstable-input: path = "weights.npy"
weights = np.load(path) if os.path.exists(path) else np.zeros(4)  # here
weights += np.random.default_rng(0).normal(size=4)
np.save(path, weights)
