"""Noise is drawn a number at a time, from the same seed in both epochs."""

import random

weight = 0.0
for epoch in range(2):
    random.seed(epoch)
    # fault repeated-sample: random.seed(1)
    for index in range(50):
        x = index / 50 + random.gauss(0, 0.1)
        weight -= 0.1 * x * (weight * x - index / 25)
    print(weight)
