"""The split is seeded, and the forest is not."""

from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier

X, y = make_classification(200, random_state=0)
forest = ExtraTreesClassifier(5, random_state=0)
# fault unseeded-rng: forest = ExtraTreesClassifier(5)
forest.fit(X[:150], y[:150])  # here
print(forest.score(X[150:], y[150:]))
