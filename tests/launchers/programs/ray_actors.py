"""Two Ray actors sample gradients, which the driver averages."""

import os

import numpy as np
import ray
from noisy_descent import train


@ray.remote(num_cpus=1)
class Sampler:
    def __init__(self, rank):
        self.rng = np.random.default_rng(rank)
        # fault repeated-sample: self.rng = np.random.default_rng(0)

    def gradient(self):
        return self.rng.normal(size=16)  # here


ray.init(
    address="local",
    num_cpus=2,
    num_gpus=0,
    resources={"TPU": 0},  # Ray asks a cloud's metadata service about the TPUs that it finds
    include_dashboard=False,
    object_store_memory=80 << 20,
    _node_ip_address="127.0.0.1",
    _temp_dir=os.environ["RAY_TMPDIR"],
)
samplers = [Sampler.remote(rank) for rank in range(2)]
train(lambda: np.mean(ray.get([sampler.gradient.remote() for sampler in samplers]), axis=0))
ray.shutdown()
