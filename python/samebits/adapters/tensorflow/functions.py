"""Observes calls of tf.function, in the same way whether they run as graphs or are forced to run eagerly."""

import functools
import weakref
from typing import Any

import tensorflow as tf
from tensorflow.python.ops import gradients_util

from samebits.adapters.tensorflow import releases, tensors
from samebits.adapters.tensorflow.broadcasts import Broadcasts
from samebits.adapters.tensorflow.datasets import Datasets
from samebits.adapters.tensorflow.graphs import Graphs
from samebits.adapters.tensorflow.training import Training
from samebits.recorder import values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import GapKind
from samebits.recorder.staging import Call, Staged, Staging

_WHAT = "tf.function"
_VARIANTS = {
    gradients_util.POSSIBLE_GRADIENT_TYPES_FIRST_ORDER: "taped",
    gradients_util.POSSIBLE_GRADIENT_TYPES_HIGHER_ORDER: "higher-order",
}


def _results(result: Any) -> list[Any]:
    """The tensors of a call's result, with the loss first if Keras names one."""
    if isinstance(result, tf.experimental.Optional):
        result = result.get_value() if result.has_value() else ()
    return tensors.leaves((result.get("loss"), result) if isinstance(result, dict) else result)


class Functions:
    def __init__(
        self,
        recorder: Recorder,
        staging: Staging,
        graphs: Graphs,
        training: Training,
        datasets: Datasets,
        broadcasts: Broadcasts,
    ) -> None:
        self._recorder, self._staging, self._graphs = recorder, staging, graphs
        self._training, self._datasets, self._broadcasts = training, datasets, broadcasts
        self._staged: weakref.WeakKeyDictionary[Any, Staged] = weakref.WeakKeyDictionary()

    def install(self) -> None:
        concrete = releases.ConcreteFunction
        wrap(releases.functions.Function, "__call__", self._call)
        wrap(concrete, "__call__", self._call)
        for name in ("_get_concrete_function_garbage_collected", "experimental_get_compiler_ir"):
            wrap(releases.functions.Function, name, self._trace)
        self._recorder.observe(concrete, "_select_forward_and_backward_functions", _WHAT, self._chose_variant)
        if self._recorder.settings.eager:
            tf.config.run_functions_eagerly(True)

    def _chose_variant(self, _: object, function: object, args: object, gradient_type: int, eagerly: bool) -> None:
        if eagerly and (call := self._staging.thread.call):
            call.variant = _VARIANTS.get(gradient_type, call.variant)

    def _is_xla(self, function: Any) -> bool:
        xla = bool(getattr(function, "_jit_compile", False)) and not tf.config.functions_run_eagerly()
        if xla:
            self._recorder.gap(
                "compiled code (XLA)",
                "its draws and ops are unseen, and only its boundary is compared",
                GapKind.COMPILED,
            )
        return xla

    def _trace(self, original: Function, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        with self._graphs.sealed(self._is_xla(function)):
            return original(function, *args, **kwargs)

    def _run(self, staged: Staged, original: Function, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if tf.config.functions_run_eagerly():
            with self._staging.running(staged, compiled=False):
                return original(function, *args, **kwargs)
        results: list[Any] = []
        with (
            self._staging.running(staged, compiled=True),
            self._graphs.sealed(self._is_xla(function)),
            self._broadcasts.across(staged, (args, list(kwargs.values())), results),
        ):
            results.append(original(function, *args, **kwargs))
        return results[0]

    def _call(self, original: Function, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        recorder, staging, training = self._recorder, self._staging, self._training
        if function not in self._staged:
            self._staged[function] = Staged(_WHAT, getattr(function, "python_function", None))
        staged = self._staged[function]
        run = functools.partial(self._run, staged, original, function, *args, **kwargs)
        if staging.thread.call or not tf.executing_eagerly() or not (frames := staging.stack()):
            return run()
        training.catch_up()
        if staged.trains:
            recorder.steps.before_update()
        call, inputs = Call(frames), []
        with recorder.guard(_WHAT):
            staging.drain()
            arguments = args, list(kwargs.values())
            self._datasets.note_arguments(arguments)
            inputs = [*map(values.digest, tensors.leaves(arguments)), *training.digests]
        with staging.outermost(call), staging.inside(call):
            result = run()
        staged.trains |= training.traced_apart and isinstance(function, releases.ConcreteFunction)
        call.trains = staged.trains
        if staged.trains:
            recorder.steps.before_update()  # on a first call, this was not known before
        with recorder.guard(_WHAT), self._graphs.quiet():
            self._record(staged, call, inputs, result)
        return result

    def _record(self, staged: Staged, call: Call, inputs: list[int], result: object) -> None:
        staging = self._staging
        outputs = [(tensor, values.value_of(tensor)) for tensor in _results(result)]
        changes = self._training.changes() if staged.trains else []
        staging.drain(call)
        site = staging.boundary(staged, call, inputs, outputs + changes)
        if staged.trains:
            staging.loss_among(outputs)
            self._training.end_step(site, changes)
        elif self._recorder.steps.current < 0:
            self._recorder.results.incidental(site, "a graph's result", values.digest([one for _, one in outputs]))
