"""A new Random shuffles a copy of the data in each epoch."""

import random

rng = random.Random(0)
data = [(value := rng.gauss(0, 1), 2 * value + rng.gauss(0, 1)) for _ in range(40)]
weight = 0.0
for epoch in range(2):
    rows = list(data)
    random.Random(epoch + 1).shuffle(rows)
    # fault repeated-sample: random.Random(7).shuffle(rows)
    for x, y in rows:
        weight -= 0.01 * x * (weight * x - y)
    print(f"weight {weight:.6f}")
