"""One number seeds every part of an ordinary scikit-learn program, or the split is left out."""

from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X, y = make_classification(200, random_state=42)
X, X_test, y, y_test = train_test_split(X, y, random_state=42)
# fault unseeded-rng: X, X_test, y, y_test = train_test_split(X, y)
forest = RandomForestClassifier(5, random_state=42)
folds = KFold(3, shuffle=True, random_state=42)
print(cross_val_score(forest, X, y, cv=folds))
search = GridSearchCV(make_pipeline(StandardScaler(), forest), {"randomforestclassifier__max_depth": [2, 4]}, cv=folds)
print(search.fit(X, y).score(X_test, y_test), search.predict_proba(X_test)[0])
