"""The features are those of a set difference."""

import numpy as np

from sklearn.ensemble import RandomForestRegressor

rng = np.random.default_rng(0)
table = {name: rng.normal(size=60) for name in ("age", "height", "weight", "income", "rooms", "price")}
features = sorted(table.keys() - {"price"})
# fault unstable-input: features = table.keys() - {"price"}
X = np.column_stack([table[name] for name in features])  # here
print(RandomForestRegressor(3, max_features=2, random_state=0).fit(X, table["price"]).score(X, table["price"]))
