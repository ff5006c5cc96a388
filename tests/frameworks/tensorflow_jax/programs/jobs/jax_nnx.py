import os

import jax
import optax
import orbax.checkpoint as ocp
from flax import nnx

rngs = nnx.Rngs(0)
model = nnx.Sequential(nnx.Linear(4, 16, rngs=rngs), nnx.Dropout(0.5, rngs=rngs), nnx.Linear(16, 1, rngs=rngs))
optimizer = nnx.Optimizer(model, optax.adam(0.01), wrt=nnx.Param)
x = jax.random.normal(jax.random.key(1), (8, 4))
kept = nnx.Not(nnx.RngKey)
# fault resume-divergence: kept = nnx.Not(nnx.RngState)


@nnx.jit
def update(model, optimizer):
    loss, gradients = nnx.value_and_grad(lambda model: ((model(x) - x[:, :1]) ** 2).mean())(model)
    optimizer.update(model, gradients)
    return loss


def state():
    return {"model": nnx.state(model, kept), "optimizer": nnx.state(optimizer)}


manager = ocp.CheckpointManager(os.path.abspath("saved"))
first = manager.latest_step() or 0
if first:
    restored = manager.restore(first, args=ocp.args.StandardRestore(state()))  # here
    nnx.update(model, restored["model"])
    nnx.update(optimizer, restored["optimizer"])
for step in range(first, 6):
    print(float(update(model, optimizer)))
    manager.save(step + 1, args=ocp.args.StandardSave(state()))  # here
manager.wait_until_finished()
