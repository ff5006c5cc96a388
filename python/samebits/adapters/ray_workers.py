"""Ray's workers, which get their tasks by chance and are killed without notice."""

from typing import Any

from ray._private import serialization, worker

from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap


def install(recorder: Recorder) -> None:
    def main_loop(original: Function, /, *args: Any) -> Any:
        recorder.trace.pooled = True
        return original(*args)

    def serialized(*args: Any, **kwargs: Any) -> None:
        """Flushes the trace before a task's result leaves, since the worker may be killed right after."""
        if recorder.trace.pooled:
            recorder.trace.flush()

    wrap(worker.Worker, "main_loop", main_loop)
    recorder.observe(serialization.SerializationContext, "serialize", "Ray's workers", serialized)
