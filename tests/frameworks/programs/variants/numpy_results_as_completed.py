"""Shards are joined in the order in which their threads finish."""

import concurrent.futures
import numpy as np


def load(shard):
    values = np.random.default_rng(shard).normal(size=20_000)
    for _ in range(8):
        values = np.sort(np.sin(values * 50))[::-1]
    return values[:4]


with concurrent.futures.ThreadPoolExecutor(4) as pool:
    futures = [pool.submit(load, shard) for shard in range(48)]
    shards = [future.result() for future in concurrent.futures.as_completed(futures)]  # here
    in_order = [future.result() for future in futures]
    # fault unstable-input: in_order = shards
print((np.concatenate(in_order) @ np.arange(192.0)).item())
