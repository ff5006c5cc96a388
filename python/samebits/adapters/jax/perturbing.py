"""Perturbs a draw in a replay: the sampler gets another key, and the program's own key stays as it was."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from samebits.adapters.jax import arrays

_FEW_VALUES = 16
_ATTEMPTS = 8  # a small discrete draw may come out the same several times


def perturbed(usual: Any, sample: Callable[[Any], Any], key: Any, salt_of: Callable[[int], int], one_row: bool) -> Any:
    """Calls `salt_of` with the key's stream whenever the draw runs, and keeps the `usual` values if it returns 0."""
    words = jax.random.key_data(key) if arrays.is_key(key) else jnp.asarray(key)

    def look_up(keys: Any) -> Any:
        keys = np.asarray(keys)
        salts = [salt_of(stream) for stream in arrays.streams(keys.reshape(-1, keys.shape[-1]))]
        return np.array(salts, np.uint32).reshape(keys.shape[:-1])

    if arrays.is_tracing():
        shape = jax.ShapeDtypeStruct(words.shape[:-1], np.uint32)
        salt = jax.pure_callback(look_up, shape, words, vmap_method="expand_dims")
    elif not (salt := look_up(words)).any():
        return usual

    def attempt(number: int) -> Any:
        other = words ^ (jnp.asarray(salt)[..., None] * np.uint32(2 * number + 1))
        return sample(jax.random.wrap_key_data(other, impl=jax.random.key_impl(key)) if arrays.is_key(key) else other)

    # Floats must not pass through a select, which would change how XLA rounds even the unperturbed executions.
    result = attempt(0)
    if usual.size <= _FEW_VALUES and not jnp.issubdtype(usual.dtype, jnp.inexact):
        for number in range(1, _ATTEMPTS):
            result = jnp.where(jnp.all(result == usual), attempt(number), result)
    return jnp.concatenate([result[:1], usual[1:]]) if one_row and usual.ndim else result
