"""Detects training steps. A step is a change to the variables that a tape or an optimizer was given."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from samebits.adapters.tensorflow import tensors
from samebits.adapters.tensorflow.broadcasts import Broadcasts
from samebits.adapters.tensorflow.checkpoints import Checkpoints
from samebits.adapters.tensorflow.graphs import Graphs
from samebits.adapters.tensorflow.optimizers import Optimizers
from samebits.adapters.tensorflow.variables import Variables, unwrapped
from samebits.recorder import values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import Value
from samebits.recorder.sites import Site
from samebits.recorder.staging import Staging

_WHAT = "TensorFlow's training steps"


class Training:
    def __init__(
        self, recorder: Recorder, staging: Staging, graphs: Graphs, broadcasts: Broadcasts, known: Variables
    ) -> None:
        self._recorder, self._staging, self._graphs, self._broadcasts = recorder, staging, graphs, broadcasts
        self._optimizers = Optimizers(recorder, self._update)
        self.checkpoints = Checkpoints(recorder, graphs, known, self._optimizers)
        self._new: list[Any] = []  # this step's variables, if no earlier step trained any of them
        self._weights: dict[int, Any] = {}  # the variables of the latest trial
        self._trained: dict[int, tuple[Any, str]] = {}
        self.digests: list[int] = []  # of the trained variables after the latest step
        self.traced_apart = False  # a gradient was traced outside any call, so any concrete call may be a step
        self._gradient_at: Site | None = None  # an eager gradient that no step has followed yet
        self._applying = False
        self.differentiating = False

    def install(self) -> None:
        recorder = self._recorder
        wrap(tf.GradientTape, "gradient", self._gradient)
        wrap(tf.GradientTape, "__enter__", self._enter_tape)
        self._optimizers.install()
        recorder.on_finish.append(self.catch_up)

    def _is_outermost(self) -> bool:
        return tf.executing_eagerly() and not self._staging.thread.call

    def _train(self, variables: list[Any]) -> None:
        if self._recorder.steps.current > 0 and not any(id(variable) in self._trained for variable in variables):
            self._new, self._weights = variables, {}
        for variable in variables:
            if variable.dtype.is_floating:
                self._weights[id(variable)] = variable
            if id(variable) not in self._trained:
                self._trained[id(variable)] = variable, f"variable {len(self._trained)} {tuple(variable.shape)}"
        self._staging.differentiating()
        if not tf.executing_eagerly():
            self._graphs.current().trains = True
            self.traced_apart |= not self._staging.thread.call

    def _enter_tape(self, original: Function, tape: Any) -> Any:
        if self._is_outermost():
            self.catch_up()
            self._recorder.steps.begin_training()
            self._recorder.steps.training()
        return original(tape)

    def _gradient(self, original: Function, tape: Any, target: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
        recorder = self._recorder
        variables = unwrapped(sources)
        if variables and self._is_outermost():
            recorder.steps.before_update()
        if variables and tf.executing_eagerly():
            self.checkpoints.before_update()
        with recorder.guard(_WHAT):
            if variables:
                self._train(variables)
                self._broadcasts.differentiated(target)
            if variables and self._is_outermost():
                self._gradient_at = recorder.sites.here("step")
                if len(self.digests) != len(self._trained):
                    self.digests = [value.digest for _, value in self._read()]
                self._staging.loss_among([(loss, values.value_of(loss)) for loss in tensors.leaves(target)])
        outer, self.differentiating = self.differentiating, True
        try:
            return original(tape, target, sources, *args, **kwargs)
        finally:
            self.differentiating = outer

    def _update(self, apply: Callable[[], Any], updated: Callable[[], list[Any]]) -> Any:
        recorder = self._recorder
        outermost = self._is_outermost() and not self._applying
        if outermost:
            recorder.steps.before_update()
        if tf.executing_eagerly() and not self._applying:
            self.checkpoints.before_update()
        outer, self._applying = self._applying, True
        try:
            result = apply()
        finally:
            self._applying = outer
        with recorder.guard(_WHAT):
            self._train(updated())
            if outermost:
                self.end_step(recorder.sites.here("step"), self.changes())
        return result

    def _read(self) -> list[tuple[Any, Value]]:
        with self._graphs.quiet():
            arrays = [tensors.on_host(variable) for variable, _ in self._trained.values()]
        return [(array, values.value_of(array)) for array in arrays]

    def changes(self) -> list[tuple[Any, Value]]:
        """Returns all the trained variables if any of them has changed, and otherwise none."""
        read = self._read()
        return read if [value.digest for _, value in read] != self.digests else []

    def end_step(self, site: Site, changes: list[tuple[Any, Value]]) -> None:
        if changes:
            if self._new and not self.checkpoints.is_resuming(self._new):
                self._recorder.trace.emit("trial", site=site)
            with self._recorder.guard("checkpoints"):
                self.checkpoints.after_update(list(self._weights.values()))
            self._new = []
            self._gradient_at, self.digests = None, [value.digest for _, value in changes]
            for (_, name), (_, value) in zip(self._trained.values(), changes, strict=True):
                self._recorder.results.variable(site, name, value)
            self._recorder.steps.after_update()

    def catch_up(self) -> None:
        """Ends the step of a program without an optimizer, which assigns its variables some time after the gradient."""
        if self._gradient_at:
            with self._recorder.guard(_WHAT):
                self.end_step(self._gradient_at, self.changes())
