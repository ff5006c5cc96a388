"""Finds Keras sample weights that meet a loss which is already a scalar, and so only scale it."""

from types import ModuleType
from typing import Any

import tensorflow as tf

from samebits.adapters.tensorflow import tensors
from samebits.adapters.tensorflow.graphs import failed_at
from samebits.recorder import crossings
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.sites import Site

_WHAT = "Keras' sample weights"
_FUNCTIONS = {
    "keras.src.losses.loss": "reduce_weighted_values",
    **{f"{package}.utils.losses_utils": "compute_weighted_loss" for package in ("keras", "keras.src", "tf_keras.src")},
}


class Weighting:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._latest: tuple[Site, tuple[int, ...]] | None = None
        self._ops: list[str] = []  # names of the graph ops that applied the weights
        self._error: Exception | None = None

    def install(self) -> None:
        def follow(module: ModuleType) -> None:
            wrap(module, _FUNCTIONS[module.__name__], self._weigh)

        for module in _FUNCTIONS:
            self._recorder.after_import(module, _WHAT, follow)
        self._recorder.on_crash.append(self._crashed)

    def _weigh(self, original: Function, losses: Any, sample_weight: Any = None, *args: Any, **kwargs: Any) -> Any:
        recorder = self._recorder
        if not _is_erased(losses, sample_weight) or recorder.evaluating():
            return original(losses, sample_weight, *args, **kwargs)
        latest = crossings.weighting_site(recorder), tensors.open_shape(sample_weight)
        if latest != self._latest:
            self._latest = latest
            crossings.record_erasure(recorder, latest[0], latest[0], latest[1])
        graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
        before = len(graph.get_operations()) if graph else 0
        try:
            return original(losses, sample_weight, *args, **kwargs)
        except Exception as error:
            self._error = error
            raise
        finally:
            self._ops += [op.name for op in graph.get_operations()[before:]] if graph else []

    def _crashed(self, error: BaseException) -> None:
        # AutoGraph raises a copy of the error, which ends with the original text.
        same = self._error is not None and str(self._error).strip().partition("\n")[0] in str(error)
        if self._latest and (same or any(failed_at(error, op) for op in self._ops)):
            site, shape = self._latest
            crossings.record_erasure(self._recorder, site, site, shape, refused=True)


def _is_erased(losses: Any, weights: Any) -> bool:
    if not isinstance(losses, tf.Tensor) or not hasattr(weights, "shape") or losses.shape.rank != 0:
        return False
    shape = tf.TensorShape(weights.shape)
    return bool(shape.rank) and shape[0] != 1
