"""The main process is rank 0, and starts the other."""

import os
import subprocess
import sys

import numpy as np
from noisy_descent import train

rank = int(os.environ.get("LOCAL_RANK", 0))
if rank == 0:
    subprocess.run([sys.executable, __file__], env={**os.environ, "LOCAL_RANK": "1"}, check=True)
rng = np.random.default_rng(rank)
# fault repeated-sample: rng = np.random.default_rng(0)
train(lambda: rng.normal(size=16))  # here
