"""A training loop on NumPy alone, which starts fast."""

import numpy as np
import samebits


def train(noise):
    weights = np.zeros(16)
    for _ in range(3):
        samebits.step()
        weights -= 0.1 * noise()
        samebits.metric("weights", weights)
    return weights
