"""The seed is the time of day."""

import numpy as np

import datetime

seed = 3
# fault unseeded-rng: seed = datetime.datetime.now().microsecond
rng = np.random.default_rng(seed)  # here
x = rng.normal(size=(64, 4))
print("right:", int((x[:, 0] > 0).sum()), "of 64, loss", round(x.std(), 3))
