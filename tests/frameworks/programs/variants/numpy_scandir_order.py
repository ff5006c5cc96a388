"""Files are read in the order in which os.scandir gives them."""

import os
import tempfile

import numpy as np

with tempfile.TemporaryDirectory() as folder:
    for shard in range(5):
        np.save(f"{folder}/{shard}.npy", np.arange(4.0) * shard)
    with os.scandir(folder) as entries:  # here
        paths = [entry.path for entry in entries if entry.is_file()]
    ordered = sorted(paths)
    # fault unstable-input: ordered = paths
    data = np.concatenate([np.load(path) for path in ordered])
print(data[:12].mean())
