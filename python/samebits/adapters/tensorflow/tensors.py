"""Digests of TensorFlow's tensors and variables."""

from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import tensor_util
from tensorflow.python.ops import resource_variable_ops

from samebits.adapters.tensorflow.releases import is_symbolic, record
from samebits.recorder import sites, values
from samebits.recorder.native import Value


def is_plain(tensor: Any) -> bool:
    """Whether it is a tensor of values, and not a resource or variant handle."""
    return isinstance(tensor, tf.Tensor) and tensor.dtype not in (tf.resource, tf.variant)


def leaves(structure: object) -> list[Any]:
    """The tensors and arrays in arguments or results."""
    found = []
    for leaf in tf.nest.flatten(structure):
        if isinstance(leaf, tf.RaggedTensor | tf.SparseTensor | tf.IndexedSlices):
            found += tf.nest.flatten(leaf, expand_composites=True)
        elif is_plain(leaf) or isinstance(leaf, np.ndarray):
            found.append(leaf)
    return found


def on_host(tensor: Any) -> Any:
    if isinstance(tensor, tf.Variable):
        with context.eager_mode(), record.stop_recording():
            tensor = tensor.value()
    return tensor._numpy() if is_plain(tensor) and not is_symbolic(tensor) else None


def open_shape(tensor: Any) -> tuple[int, ...]:
    """The shape, with -1 for a size that the graph leaves open."""
    return tuple(-1 if size is None else size for size in tensor.shape)


def has_value(variable: Any) -> bool:
    with tf.init_scope():
        return bool(resource_variable_ops.var_is_initialized_op(variable.handle))


def constant_value(tensor: Any) -> Any:
    """The value of a tensor in a graph, or None unless it is computed from constants alone."""
    known = tf.get_static_value(tensor)
    return tensor_util.try_evaluate_constant(tensor) if known is None else known


def is_making_variable() -> bool:
    constructors = (frame for frame in sites.library_frames() if frame.f_code.co_name == "__init__")
    return any(isinstance(frame.f_locals.get("self"), tf.Variable) for frame in constructors)


class Tensors:
    def value(self, tensor: Any) -> Value:
        host = on_host(tensor)
        return Value(0, tensor.dtype.name) if host is None else values.value_of(np.asarray(host))

    def numbers(self, tensor: Any, most: int | None) -> list[float]:
        host = on_host(tensor)
        if host is None or not (tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool):
            return []
        return [float(number) for number in np.asarray(host).flat[:most]]

    def rows(self, tensor: Any) -> list[int]:
        host = on_host(tensor)
        return [] if host is None else values.rows(np.asarray(host))
