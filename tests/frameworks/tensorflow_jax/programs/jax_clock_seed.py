"""No jit at all."""

import time

import jax
import jax.numpy as jnp

seed = 3
# fault unseeded-rng: seed = int(time.time())
key = jax.random.PRNGKey(seed)  # here
w = jnp.zeros(3)
for _ in range(3):
    key, batch_key = jax.random.split(key)
    x = jax.random.normal(batch_key, (8, 3))
    w = w - 0.1 * jax.grad(lambda w: jnp.mean((x @ w - x[:, 0]) ** 2))(w)
print(w)
