"""Finds noise that is drawn while a functional Keras model is built, and so stays in the model as a constant."""

import weakref
from types import ModuleType
from typing import Any

import tensorflow as tf

from samebits.adapters.tensorflow.graphs import Graphs, Op
from samebits.recorder.core import Recorder
from samebits.recorder.staging import Staging

_WHAT = "constants of Keras' functional models"
_KERAS_2 = ("keras.engine.node", "keras.src.engine.node", "tf_keras.src.engine.node")

Draws = list[dict[str, Any]]


def draws_behind(tensor: object) -> Draws:
    """The Draw events from which an eager tensor was computed."""
    return getattr(tensor, "_samebits_draws", [])


def follow_draw(op: Op) -> Draws:
    """Attaches an empty list to an eager draw's result, and returns it. The caller adds the draw's event later."""
    events: Draws = []
    if not op.traced:
        op.outputs[0]._samebits_draws = events
    return events


def _is_per_example(constant: Any, symbolic: Any, output: Any) -> bool:
    """Whether the constant has a row for each example, unlike a random projection, which is meant to stay fixed."""
    shape, other = tuple(constant.shape), tuple(symbolic.shape)
    if len(shape) != len(other) or len(shape) < 2 or shape[0] < 2 or shape[1:] != other[1:]:
        return False
    return other == tuple(output.shape) and (other[0] == shape[0] or (other[0] is None and shape[0] != other[-1]))


class Baked:
    def __init__(self, recorder: Recorder, staging: Staging, graphs: Graphs) -> None:
        self._recorder, self._staging, self._graphs = recorder, staging, graphs
        self._baked: weakref.WeakKeyDictionary[Any, Draws] = weakref.WeakKeyDictionary()

    def install(self) -> None:
        recorder = self._recorder
        self._graphs.on_op.append(self._seen)

        def follow_keras_3(module: ModuleType) -> None:
            def made(_: None, node: Any, /, *args: Any, **kwargs: Any) -> None:
                self._wired(node.arguments, node.arguments._flat_arguments, node.input_tensors, node.outputs)

            recorder.observe(module.Node, "__init__", _WHAT, made)
            recorder.observe(module.SymbolicArguments, "fill_in", _WHAT, self._used)

        def follow_keras_2(module: ModuleType) -> None:
            def made(_: None, node: Any, /, *args: Any, **kwargs: Any) -> None:
                self._wired(node, node._flat_arguments, node._keras_inputs, tf.nest.flatten(node.outputs))

            recorder.observe(module.Node, "__init__", _WHAT, made)
            recorder.observe(module.Node, "map_arguments", _WHAT, self._used)

        recorder.after_import("keras.src.ops.node", _WHAT, follow_keras_3)
        for module in _KERAS_2:
            recorder.after_import(module, _WHAT, follow_keras_2)

    def _seen(self, op: Op) -> None:
        if op.traced or self._staging.thread.call:
            return
        # Only the last operand's draws are passed on, or the list would grow without bound in a long computation.
        if draws := next(filter(None, map(draws_behind, reversed(op.inputs))), None):
            op.outputs[0]._samebits_draws = draws

    def _wired(self, node: object, arguments: list[Any], symbolic: list[Any], outputs: list[Any]) -> None:
        for constant in arguments:
            if draws_behind(constant) and any(_is_per_example(constant, one, outputs[0]) for one in symbolic):
                self._baked.setdefault(node, []).extend(draws_behind(constant))

    def _used(self, _: object, node: object, /, *args: Any) -> None:
        if not (draws := self._baked.get(node)):
            return
        if (traced := self._recorder.context.frozen_draws) is not None:
            traced += draws
        elif tf.executing_eagerly():
            self._staging.replay(draws, self._recorder.sites.here("call"))
