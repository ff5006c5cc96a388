from pathlib import Path

import jax
import jax.numpy as jnp
import optax
import orbax.checkpoint as ocp

x = jax.random.normal(jax.random.key(0), (16, 4))
optimizer = optax.adam(0.05)
kept = ["params", "slots"]
# fault resume-divergence: kept.remove("slots")


@jax.jit
def update(params, slots, key):
    def error(params):
        return jnp.mean(((x + 0.1 * jax.random.normal(key, x.shape)) @ params["w"] - x[:, 0]) ** 2)

    loss, gradient = jax.value_and_grad(error)(params)
    changes, slots = optimizer.update(gradient, slots)
    return {"params": optax.apply_updates(params, changes), "slots": slots}, loss


def job(last):
    state = {"params": {"w": jnp.ones(4)}}
    state["slots"] = optimizer.init(state["params"])
    with ocp.CheckpointManager(Path("checkpoints").absolute()) as manager:
        if first := manager.latest_step() or 0:
            state |= manager.restore(first, args=ocp.args.StandardRestore({k: state[k] for k in kept}))  # here
        for step in range(first, last):
            state, loss = update(state["params"], state["slots"], jax.random.fold_in(jax.random.key(1), step))
            print(float(loss))
            manager.save(step + 1, args=ocp.args.StandardSave({k: state[k] for k in kept}))  # here


job(6)
