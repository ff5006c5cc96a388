"""Digests of JAX's arrays and keys."""

from typing import Any

import jax
import numpy as np
from jax._src import core

from samebits.recorder import values
from samebits.recorder.native import Value, digest_bytes


def is_tracing() -> bool:
    return not core.trace_state_clean()


def is_key(array: Any) -> bool:
    return bool(jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key))


def streams(words: Any) -> list[int]:
    """One stream number for each key. `words` is on the host, and has a row for each key."""
    if words.shape[-1] == 2:
        return [high << 32 | low for high, low in words.tolist()]
    return [digest_bytes(key.tobytes()) for key in words]


def leaves(tree: object) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.Array | np.ndarray)]


def as_compiled(leaf: object) -> object:
    """Converts a Python number to an array, as the compiled function would have returned it."""
    return jax.numpy.asarray(leaf) if isinstance(leaf, int | float) else leaf


def _on_host(array: Any) -> Any:
    if isinstance(array, core.Tracer) or array.is_deleted() or not array.is_fully_addressable:
        return None
    # Copied, since an array that NumPy has a view of can no longer be donated.
    return np.array(array._base_array if is_key(array) else array)


class Arrays:
    def value(self, array: Any) -> Value:
        host = _on_host(array)
        return Value(0, str(array.dtype), array.shape) if host is None else values.value_of(host)

    def numbers(self, array: Any, most: int | None) -> list[float]:
        host = _on_host(array)
        if host is None or host.dtype.kind == "c":
            return []
        return [float(number) for number in host.flat[:most]]

    def rows(self, array: Any) -> list[int]:
        host = _on_host(array)
        return [] if host is None else values.rows(host)
