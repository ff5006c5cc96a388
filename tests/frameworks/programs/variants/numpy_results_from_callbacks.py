"""A pool's callback gathers results as they finish."""

import multiprocessing

import numpy as np


def work(seed):
    return np.sort(np.random.default_rng(seed).normal(size=30_000))[:4]


if __name__ == "__main__":
    arrived = []
    with multiprocessing.Pool(3) as pool:
        tasks = [pool.apply_async(work, (seed,), callback=arrived.append) for seed in range(100)]  # here
        rows = [task.get() for task in tasks]
    # fault unstable-input: rows = arrived
    weights = np.zeros(4)
    for row in rows:
        weights -= 0.01 * row * (row @ weights - 1)
    print(weights)
