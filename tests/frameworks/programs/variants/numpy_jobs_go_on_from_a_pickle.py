"""Each job makes the data and the first weights again, and then takes up the last job's state."""

import os
import pickle
import tempfile

import numpy as np


def job(path):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(64, 4)), rng.normal(size=4)
    if os.path.exists(path):
        with open(path, "rb") as file:
            weights, state = pickle.load(file)
        # fault repeated-sample: state = rng.bit_generator.state
        rng.bit_generator.state = state
    for _ in range(4):
        rows = rng.integers(0, 64, 16)  # here
        weights -= 0.01 * x[rows].T @ (x[rows] @ weights - x[rows, 0])
    with open(path, "wb") as file:
        pickle.dump((weights, rng.bit_generator.state), file)
    print(weights)


with tempfile.TemporaryDirectory() as folder:
    for _ in range(3):
        job(os.path.join(folder, "last.pkl"))
