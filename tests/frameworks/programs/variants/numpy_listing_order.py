"""Files are read in the order in which the file system lists them."""

import os
import tempfile
import numpy as np

with tempfile.TemporaryDirectory() as folder:
    for shard in range(5):
        np.save(f"{folder}/{shard}.npy", np.arange(4.0) * shard)
    names = sorted(os.listdir(folder))
    # fault unstable-input: names = os.listdir(folder)
    data = np.concatenate([np.load(f"{folder}/{name}") for name in names])
print(data[:12].mean())
