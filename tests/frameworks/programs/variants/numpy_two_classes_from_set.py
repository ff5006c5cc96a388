"""A set of two keeps its order under every second hash seed."""

import numpy as np

x = np.random.default_rng(0).normal(size=(32, 4))
names = ["yes" if row[0] > 0 else "no" for row in x]
classes = ["no", "yes"]
# fault unstable-input: classes = list(set(names))
y = np.array([classes.index(name) for name in names])
print(np.linalg.lstsq(x, y)[0])
