"""The folds of a cross-validation share the forest's random_state, in other processes too."""

from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score

X, y = make_classification(200, random_state=1)
print(cross_val_score(RandomForestClassifier(5, random_state=42), X, y, cv=4, n_jobs=2))
