"""One key serves all validation batches, and each step's key also makes a draw that nothing uses."""

import jax
import jax.numpy as jnp

inputs = jnp.linspace(-1, 1, 24).reshape(2, 4, 3)


def loss_fn(w, x, key):
    return jnp.mean(((x + jax.random.normal(key, x.shape)) @ w) ** 2)  # here


@jax.jit
def step(w, key):
    jax.random.uniform(key, (4, 3))
    return w - 0.1 * jax.grad(loss_fn)(w, inputs[0], key)


validate = jax.jit(jax.vmap(loss_fn, (None, 0, None)))
w = jnp.ones(3)
for index in range(3):
    # fault repeated-sample: index = 0
    w = step(w, jax.random.key(index))
    print(float(sum(validate(w, x, jax.random.key(99)).mean() for x in inputs)))
