"""Each round of a bootstrap resamples with one random_state."""

import numpy as np

from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge
from sklearn.utils import resample

X, y = make_regression(100, 4, noise=3, random_state=0)
state = np.random.RandomState(1)
# fault repeated-sample: state = 1
for _ in range(4):
    print(Ridge().fit(*resample(X, y, random_state=state)).coef_)  # here
