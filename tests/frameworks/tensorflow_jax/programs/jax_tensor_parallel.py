import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

jax.config.update("jax_num_cpu_devices", 4)
mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("data", "model"))
first, second, rows, steps = jax.random.split(jax.random.key(0), 4)
weights = jax.random.normal(first, (6, 20)), jax.random.normal(second, (20, 3))
x = jax.random.normal(rows, (32, 6))


def shard_loss(weights, key, x):
    own = jax.random.fold_in(key, jax.lax.axis_index("data"))
    # fault repeated-sample: own = key
    y = jax.lax.psum(jnp.tanh(x @ weights[0]) @ weights[1], "model")
    y = y * jax.random.bernoulli(own, 0.8, y.shape)  # here
    return jax.lax.pmean(jnp.mean((y - x[:, :3]) ** 2), "data")


specs = (P(None, "model"), P("model")), P(), P("data")
gradient = jax.jit(jax.value_and_grad(jax.shard_map(shard_loss, mesh=mesh, in_specs=specs, out_specs=P())))
for key in jax.random.split(steps, 4):
    loss, gradients = gradient(weights, key, x)
    weights = jax.tree.map(lambda weight, slope: weight - 0.05 * slope, weights, gradients)
    print(float(loss))
