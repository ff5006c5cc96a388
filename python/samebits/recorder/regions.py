"""Compiled or traced functions, which are observed at their boundary, in the same way when they run eagerly."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from samebits.recorder import values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import untraced
from samebits.recorder.native import OpKind

T = TypeVar("T")

_SAMPLED_STEPS = 4
_SAMPLED_PER_STEP = 3
_SAMPLE_SIZE = 256


class Region:
    """Make it where the program asks for the compilation: findings will point there."""

    def __init__(self, recorder: Recorder, compiler: str) -> None:
        self._recorder, self._compiler = recorder, compiler
        self.site = recorder.sites.here(compiler)
        self._executions: Counter[int] = Counter()  # by step
        self._frozen_draws: list[dict[str, Any]] = []

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """Host draws made inside become constants, so every later execution repeats them."""
        context = self._recorder.context
        outer, context.frozen_draws = context.frozen_draws, []
        try:
            yield
        finally:
            self._frozen_draws, context.frozen_draws = context.frozen_draws or [], outer

    def run(self, call: Callable[[], T], arguments: object) -> T:
        recorder = self._recorder
        recorder.gap(f"compiled code ({self._compiler})", "only what enters and leaves it is compared")
        inputs: list[int] = []
        with recorder.guard(self._compiler):
            inputs = [values.digest(array) for array in values.arrays_in(arguments)]
        recorder.context.muted += 1
        try:
            with untraced():  # a compiler would take the tracer for part of the program
                result = call()
        finally:
            recorder.context.muted -= 1
        with recorder.guard(self._compiler):
            self._record(inputs, result)
        return result

    def _record(self, inputs: list[int], result: object) -> None:
        recorder = self._recorder
        step = min(recorder.steps.current, _SAMPLED_STEPS)
        self._executions[step] += 1
        for fields in () if recorder.settings.eager else self._frozen_draws:
            recorder.generators.emit(fields, frozen=True, caller=self.site)
        for array in values.arrays_in(result):
            identity, output = recorder.identity(self.site), values.value_of(array)
            recorder.trace.op(self.site, identity, inputs, output, OpKind.COMPILED)
            if step < _SAMPLED_STEPS and self._executions[step] <= _SAMPLED_PER_STEP:
                sample = values.numbers(array, _SAMPLE_SIZE)
                recorder.trace.emit("probe", site=self.site, identity=identity, output=output, sample=sample)
