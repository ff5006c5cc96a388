"""A paired shuffle, a sweep from one seed, printed timings, and a set whose order is never used."""

import time
import numpy as np


def train(rate, x, y):
    rng = np.random.default_rng(1)
    weights = rng.normal(size=4)
    for _ in range(20):
        rows = rng.integers(0, 64, 16)
        weights -= rate * x[rows].T @ (x[rows] @ weights - y[rows]) / 16
    return weights


x = np.random.default_rng(0).normal(size=(64, 4))
y = x.sum(1)
np.random.seed(5)
np.random.shuffle(x)
np.random.seed(5)
np.random.shuffle(y)
tags = list({"linear", "small", "toy", "sweep"})
seconds = []
for rate in (0.01, 0.03, 0.1):
    start = time.perf_counter()
    weights = train(rate, x, y)
    seconds.append(time.perf_counter() - start)
    print(f"{len(tags)} tags, {weights.sum()} in {seconds[-1]} s")
mean_time = np.mean(seconds)
print("mean time", mean_time)
