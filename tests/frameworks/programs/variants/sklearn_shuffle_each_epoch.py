"""sklearn's shuffle gets one random_state in each epoch."""

import numpy as np

from sklearn.datasets import make_classification
from sklearn.linear_model import SGDClassifier
from sklearn.utils import shuffle

X, y = make_classification(200, random_state=0)
model = SGDClassifier(random_state=0, shuffle=False)
for epoch in range(3):
    rows = shuffle(np.arange(200), random_state=epoch)
    # fault repeated-sample: rows = shuffle(np.arange(200), random_state=0)
    model.partial_fit(X[rows], y[rows], classes=[0, 1])
print(model.score(X, y))
