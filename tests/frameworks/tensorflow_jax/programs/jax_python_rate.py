"""A learning rate that falls late in the run, long after the two modes have begun to differ by rounding."""

import jax
import jax.numpy as jnp

x = jax.random.normal(jax.random.key(0), (32, 4))
rate = 0.1


@jax.jit  # here
def step(w, given_rate):
    # fault mode-divergence: given_rate = rate
    loss, grad = jax.value_and_grad(lambda w: jnp.mean((jnp.tanh(x @ w) - x[:, 0]) ** 2))(w)
    return w - given_rate * grad, loss


w = jnp.ones(4)
for index in range(12):
    if index == 8:
        rate = 0.01
    w, loss = step(w, rate)
print(float(loss))
