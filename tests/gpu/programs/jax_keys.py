import jax
import jax.numpy as jnp


@jax.jit
def update(w, key):
    x = jax.random.normal(key, (64, 8))  # here
    loss, gradient = jax.value_and_grad(lambda w: jnp.mean((x @ w - x[:, 0]) ** 2))(w)
    return w - 0.1 * gradient, loss


w = jnp.zeros(8)
for step in range(4):
    # fault repeated-sample: step = 0
    w, loss = update(w, jax.random.fold_in(jax.random.key(0), step))
    print(float(loss))
