"""The estimator is seeded, and the bootstrap of its score is not."""

import numpy as np
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge

X, y = make_regression(100, 4, noise=3, random_state=0)
errors = np.abs(Ridge().fit(X, y).predict(X) - y)
rng = np.random.RandomState(1)
# fault unseeded-rng: rng = np.random.RandomState()
print(f"{np.std([rng.choice(errors, 100).mean() for _ in range(20)]):.5f}")
