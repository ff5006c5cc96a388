"""pandas imports NumPy while it is itself half imported."""

import pandas as pd
import numpy as np
import samebits

rng = np.random.default_rng(0)
# fault unseeded-rng: rng = np.random.default_rng()
samebits.metric("table", pd.DataFrame({"x": rng.normal(size=8)}))
