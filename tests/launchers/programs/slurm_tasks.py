"""Each task of a Slurm step trains with noise of its own."""

import os

import numpy as np
from noisy_descent import train

rng = np.random.default_rng(int(os.environ.get("SLURM_PROCID", 0)))
# fault repeated-sample: rng = np.random.default_rng(0)
train(lambda: rng.normal(size=16))  # here
