"""KMeans adds its chunks in each thread."""

import numpy as np

from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

X = np.random.default_rng(0).normal(size=(3000, 4))
limit = 1
# fault nondeterministic-reduction: limit = None
with threadpool_limits(limit):
    model = KMeans(4, n_init=1, max_iter=5, random_state=0).fit(X)  # here
print(model.inertia_)
