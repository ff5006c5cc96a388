"""TensorFlow's private parts that have moved between release 2.10 and the newest."""

import importlib
import os
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import ops


def _find(*places: str) -> Any:
    """Each place is `module` or `module:name` below tensorflow.python, the newest first."""
    for place in places:
        module, _, name = place.partition(":")
        try:
            found = importlib.import_module("tensorflow.python." + module)
            return getattr(found, name) if name else found
        except (ModuleNotFoundError, AttributeError):
            continue
    raise ImportError(f"TensorFlow {tf.__version__} has no {places[0]}")


FOLDER = os.path.dirname(tf.__file__) + "/"  # not tf.__path__, which begins with Keras' folders
debug_mode = _find("data.ops.debug_mode", "data.ops.dataset_ops")
record = _find("eager.record", "eager.tape")
function_context = _find("eager.polymorphic_function.function_context", "eager.function_context")
functions = _find("eager.polymorphic_function.polymorphic_function", "eager.def_function")
ConcreteFunction = _find(
    "eager.polymorphic_function.concrete_function:ConcreteFunction", "eager.function:ConcreteFunction"
)
ShuffleDataset = _find("data.ops.shuffle_op:_ShuffleDataset", "data.ops.dataset_ops:ShuffleDataset")


def is_symbolic(tensor: object) -> bool:
    return isinstance(tensor, tf.Tensor) and not isinstance(tensor, ops.EagerTensor)
