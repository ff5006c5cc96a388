"""Each task of a pool gets a copy of one generator."""

import multiprocessing
import numpy as np


def simulate(rng):
    return rng.normal(size=50).cumsum()  # here


if __name__ == "__main__":
    generators = np.random.default_rng(0).spawn(4)
    # fault repeated-sample: generators = [np.random.default_rng(0)] * 4
    with multiprocessing.Pool(2) as pool:
        print(np.std(pool.map(simulate, generators, chunksize=1)))
