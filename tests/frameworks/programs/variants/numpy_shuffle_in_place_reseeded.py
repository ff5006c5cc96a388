"""The data is shuffled in place, from one seed in each epoch."""

import numpy as np

from numpy.random import shuffle


def train(data, rate):
    weights = np.zeros(4)
    for epoch in range(3):
        np.random.seed(epoch)
        # fault repeated-sample: np.random.seed(1)
        shuffle(data)
        for x in data.reshape(4, 16, 4):
            weights -= rate * x.T @ (x @ weights - x[:, 0]) / 16
        print(epoch, weights)


train(np.random.default_rng(0).normal(size=(64, 4)), 0.1)
