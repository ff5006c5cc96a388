"""The workers of a pool inherit the global generator."""

import time

import numpy as np

from concurrent.futures import ProcessPoolExecutor


def bootstrap(index):
    rng = np.random.RandomState(index + 1)
    # fault repeated-sample: rng = np.random
    time.sleep(0.02)
    return x[rng.randint(0, 64, 64)].mean()  # here


np.random.seed(0)
x = np.random.randn(64)
with ProcessPoolExecutor(2) as pool:
    print(np.std(list(pool.map(bootstrap, range(8)))))
