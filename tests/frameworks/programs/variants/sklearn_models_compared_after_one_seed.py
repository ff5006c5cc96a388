"""The global seed is set before each model is fitted, on purpose."""

import numpy as np

from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.model_selection import train_test_split

X, y = make_classification(100, random_state=0)
for model in (RandomForestClassifier(3), ExtraTreesClassifier(3), RandomForestClassifier(5)):
    np.random.seed(0)
    train, test = train_test_split(np.arange(100))
    print(model.fit(X[train], y[train]).score(X[test], y[test]))
