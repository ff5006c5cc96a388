"""The members of a bagged ensemble all get one sample."""

import numpy as np


def member(seed):
    rows = np.random.RandomState(seed).randint(0, 64, 64)  # here
    return np.linalg.lstsq(x[rows], y[rows])[0]


rng = np.random.default_rng(0)
x, y = rng.normal(size=(64, 4)), rng.normal(size=64)
members = [member(seed) for seed in range(4)]
# fault repeated-sample: members = [member(1) for _ in range(4)]
print(np.mean(members, 0))
