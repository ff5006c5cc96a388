"""Perturbs a draw in a replay. The op runs as usual, and the result of a second op with another seed may replace it.

The *salt* selects which executions are perturbed: 0 keeps the usual values (see recorder/handles.py).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from samebits.adapters.tensorflow import samplers
from samebits.recorder.hooks import Function

_FEW_VALUES = 16
_ATTEMPTS = 8  # a small discrete draw may come out the same several times
_SEED = 0x5A3EB175


def ask_in_graph(salt_of: Callable[..., int], tensors: list[Any]) -> Any:
    salt = tf.numpy_function(lambda *arrays: np.int64(salt_of(*arrays)), tensors, tf.int64, name="samebits")
    return tf.ensure_shape(salt, ())


def redraw(op_type: str, inputs: Any, function: Function, arguments: samplers.Arguments, salt: Any) -> Function:
    """Returns a function that runs the op again, with other seeds for each attempt number."""

    def attempt(number: int) -> Any:
        if op_type in samplers.STATEFUL:
            return function(**{**arguments, "seed": _SEED, "seed2": number + 1})
        name, position = next(iter(samplers.key_inputs(op_type).items()))
        key = tf.convert_to_tensor(inputs[position])
        return function(**{**arguments, name: tf.bitwise.bitwise_xor(key, tf.cast(salt + 2 * number, key.dtype))})

    return attempt


def perturbed(usual: Any, attempt: Function, salt: Any, one_row: bool) -> Any:
    """Returns other values than `usual`, unless `salt` is 0."""
    other = attempt(0)
    if tf.is_tensor(usual) and not usual.dtype.is_floating and (usual.shape.num_elements() or 0) <= _FEW_VALUES:
        for number in range(1, _ATTEMPTS):
            other = tf.where(tf.reduce_all(tf.equal(other, usual)), attempt(number), other)

    def choose(kept: Any, changed: Any) -> Any:
        if one_row and kept.shape.rank:
            changed = tf.concat([changed[:1], kept[1:]], 0)
        return tf.ensure_shape(tf.where(tf.not_equal(salt, 0), changed, kept), kept.shape)

    return tf.nest.map_structure(choose, usual, other)
