"""Keys through split and fold_in, with look-alikes: branches and a while loop under vmap, and a loss that is shown."""

import jax
import jax.numpy as jnp
from jax import random

inputs = jnp.linspace(-1, 1, 16).reshape(4, 4)


def augment(x, key):
    pick_key, key = random.split(key)
    choices = [
        lambda: x + random.normal(key, x.shape),
        lambda: x * random.uniform(key, x.shape),
    ]
    return jax.lax.switch(random.randint(pick_key, (), 0, 2), choices)


def rejection_sample(key):
    def again(state):
        key, draw_key = random.split(state[0])
        return key, random.uniform(draw_key)

    return jax.lax.while_loop(lambda state: state[1] < 0.7, again, (key, 0.0))[1]


@jax.checkpoint
def disturb(x, key):
    noise_key, mask_key = random.split(key)
    # fault seed-reuse: mask_key, _ = random.split(key)
    x += random.normal(noise_key, x.shape)
    return x * random.bernoulli(mask_key, 0.9, x.shape)  # here


def loss_fn(w, x, key):
    return jnp.mean(jax.vmap(disturb)(x * w, random.split(key, 4)) ** 2)


@jax.jit
def step(w, key):
    augment_key, weight_key, loss_key, shift_key, other_key = random.split(key, 5)
    # fault seed-reuse: shift_key = key
    x = jax.vmap(augment)(inputs, random.split(augment_key, 4))
    x += random.normal(shift_key, x.shape)  # here
    for index in range(2):
        # fault repeated-sample: index = 0
        x *= random.uniform(random.fold_in(other_key, index), x.shape)  # here
    x *= jax.vmap(rejection_sample)(random.split(weight_key, 4))
    shown = loss_fn(w, x, loss_key)
    return w - 0.01 * jax.grad(loss_fn)(w, x, loss_key), shown


w = jnp.ones(4)
for index in range(3):
    w, loss = step(w, random.fold_in(random.PRNGKey(0), index))
    print(float(loss))
