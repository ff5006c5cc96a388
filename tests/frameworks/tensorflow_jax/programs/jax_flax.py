"""Flax and Optax: dropout, a shuffle in each epoch, and donated buffers."""

import functools

import flax.linen as nn
import jax
import numpy as np
import optax

rng = np.random.default_rng(0)
features = rng.normal(size=(64, 6)).astype("float32")
labels = (features[:, 0] > 0).astype("int32")


class Net(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.Dense(16)(x)
        x = nn.relu(x - x.mean(axis=0))  # so the gradient of that bias is all rounding
        x = nn.Dropout(0.2, deterministic=not train)(x)  # here
        return nn.Dense(2)(x)


net, optimizer = Net(), optax.adam(1e-2)
key, init_key = jax.random.split(jax.random.key(0))
params = net.init(init_key, features[:1], train=False)
state = optimizer.init(params)


@functools.partial(jax.jit, donate_argnums=(0, 1))
def step(params, state, x, y, key):
    def loss_fn(params):
        logits = net.apply(params, x, train=True, rngs={"dropout": key})
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    loss, grads = jax.value_and_grad(loss_fn)(params)
    updates, state = optimizer.update(grads, state)
    return optax.apply_updates(params, updates), state, loss


for epoch in range(3):
    key, order_key, dropout_key = jax.random.split(key, 3)
    for index, rows in enumerate(np.asarray(jax.random.permutation(order_key, 64)).reshape(4, 16)):
        step_key = jax.random.fold_in(dropout_key, index)
        # fault repeated-sample: step_key = jax.random.fold_in(dropout_key, epoch)
        params, state, loss = step(params, state, features[rows], labels[rows], step_key)
    print(float(loss))
