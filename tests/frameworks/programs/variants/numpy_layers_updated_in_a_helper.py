"""A network in a class reseeds its dropout in each call."""

import numpy as np


class Network:
    def __init__(self):
        self.rng = np.random.default_rng(1)
        self.layers = [self.rng.normal(size=(4, 8)), self.rng.normal(size=8)]

    def step(self, x, y, rate):
        rng = self.rng
        # fault repeated-sample: rng = np.random.default_rng(2)
        hidden = np.tanh(x @ self.layers[0]) * (rng.random((len(x), 8)) > 0.2)
        error = hidden @ self.layers[1] - y
        gradients = [x.T @ np.outer(error, self.layers[1]), hidden.T @ error]
        for layer, gradient in zip(self.layers, gradients):
            layer -= rate * gradient
        return np.mean(error**2)


def main():
    network = Network()
    for epoch, x in enumerate(np.random.default_rng(0).normal(size=(4, 16, 4))):
        print(network.step(x, x.sum(1), 0.01 / (1 + epoch)))


main()
