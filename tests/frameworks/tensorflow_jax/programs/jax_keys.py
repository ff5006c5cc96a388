"""Keys under scan, vmap, checkpoint and jit, with look-alikes: fixed evaluation noise, a sweep and pairwise terms."""

import jax
import jax.numpy as jnp
import numpy as np

rng = np.random.default_rng(0)
inputs = jnp.asarray(rng.normal(size=(16, 5, 4)), jnp.float32)
targets = inputs.sum(axis=(1, 2))


@jax.jit
def drop(x, key):
    return x * jax.random.bernoulli(key, 0.8, x.shape)


def encode(params, sequence, key):
    def cell(state, item):
        x, time = item
        cell_key = jax.random.fold_in(key, time)
        # fault repeated-sample: cell_key = key
        return jnp.tanh(state + x @ params["w"]) + 0.01 * jax.random.normal(cell_key, (8,)), None  # here

    return jax.lax.scan(jax.checkpoint(cell), jnp.zeros(8), (sequence, jnp.arange(5)))[0]


def loss_fn(params, x, y, key):
    drop_key, *keys = jax.random.split(key, 1 + len(x))
    states = drop(jax.vmap(encode, (None, 0, 0))(params, x, jnp.stack(keys)), drop_key)
    scores = states @ params["out"]
    spread = jnp.mean((scores[:, None] - scores) ** 2)
    # fault implicit-broadcast: scores = states @ params["out"][:, None]
    return jnp.mean((scores - y) ** 2) + 0.01 * spread  # here


@jax.jit
def step(params, x, key, rate):
    loss, grads = jax.value_and_grad(loss_fn)(params, x, targets, key)
    return jax.tree.map(lambda p, g: p - rate * g, params, grads), loss


for rate in (0.01, 0.02):
    key, w_key, out_key, check_key = jax.random.split(jax.random.PRNGKey(1), 4)
    params = {"w": jax.nn.initializers.lecun_normal()(w_key, (4, 8)), "out": jax.random.normal(out_key, (8,))}
    for _ in range(4):
        key, step_key, noise_key, gain_key = jax.random.split(key, 4)
        # fault seed-reuse: gain_key = noise_key
        noise = jax.random.normal(noise_key, inputs.shape)
        gain = jax.random.uniform(gain_key, (16, 1, 1))  # here
        params, loss = step(params, gain * inputs + 0.1 * noise, step_key, rate)
        probe = inputs + jax.random.normal(check_key, inputs.shape)
        print(float(loss), float(jnp.abs(probe @ params["w"]).mean()))
