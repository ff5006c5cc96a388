"""Trains an MLP with dropout in a jitted step."""

import jax
from turns import serve


def loss_of(layers: list[jax.Array], key: jax.Array) -> jax.Array:
    data_key, *keys = jax.random.split(key, 1 + len(layers))
    hidden = x = jax.random.normal(data_key, (1024, 512))
    for weights, layer_key in zip(layers, keys, strict=True):
        hidden = jax.nn.relu(hidden @ weights) * jax.random.bernoulli(layer_key, 0.9, hidden.shape)
    return ((hidden - x) ** 2).mean()


def train(layers: list[jax.Array], key: jax.Array) -> tuple[list[jax.Array], jax.Array]:
    key, step_key = jax.random.split(key)
    gradients = jax.grad(loss_of)(layers, step_key)
    return [weights - 0.01 * gradient for weights, gradient in zip(layers, gradients, strict=True)], key


def main() -> None:
    key, *keys = jax.random.split(jax.random.key(0), 5)
    state = [0.05 * jax.random.normal(one, (512, 512)) for one in keys], key
    jitted = jax.jit(train)

    def step() -> None:
        nonlocal state
        state = jax.block_until_ready(jitted(*state))

    serve(step, 3)


if __name__ == "__main__":
    main()
