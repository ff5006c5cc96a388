"""hash() of a string changes with the hash seed."""

import zlib
import numpy as np

rng = np.random.default_rng(zlib.crc32(b"experiment"))
# fault unstable-input: rng = np.random.default_rng(hash("experiment") % 2**32)
print(rng.normal(size=10).sum())
