"""Trials in joblib's worker processes, which get the function from the main script by value."""

import numpy as np
from joblib import Parallel, delayed


def trial(seed):
    rng = np.random.default_rng(seed)
    # fault repeated-sample: rng = np.random.default_rng(0)
    return rng.normal(size=32).mean()  # here


print(np.mean(Parallel(n_jobs=2)(delayed(trial)(seed) for seed in range(6))))
