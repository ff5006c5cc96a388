"""Sums are gathered in an array that was never zeroed. The history is only read where it was written."""

import numpy as np

history = np.empty(50)
totals = np.zeros(40)
# fault uninitialized-read: totals = np.empty(40)
for epoch in range(3):
    totals += np.random.default_rng(epoch).random(40)
    history[epoch] = totals.mean()
print(f"mean {history[:3].mean()}")
