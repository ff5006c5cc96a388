"""Floats are added in the order of a set of words."""

import random

rng = random.Random(0)
scores = {f"word{index}": rng.gauss(0, 1) for index in range(200)}


def score(text):
    words = sorted(set(text.split()))
    # fault unstable-input: words = set(text.split())
    total = 0.0
    for word in words:  # here
        total += scores[word]
    return total


print([score(" ".join(rng.sample(list(scores), 50))) for _ in range(5)])
