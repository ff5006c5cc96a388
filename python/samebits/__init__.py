"""Reproducible numerics for PyTorch, and what a program may tell the recorder, if it is being recorded.

PYTEST_DONT_REWRITE: pytest would warn that the recorder has imported this package of a plugin before it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from samebits.recorder.core import Recorder

__all__ = ["evaluation", "metric", "reproducible", "step"]

_recorder: "Recorder | None" = None


def reproducible() -> None:
    """From here on, PyTorch computes the same bits on every x86 processor, for any thread count and in any batch.

    Call it before the first tensor is made. It holds for all threads, and for the workers of `multiprocessing`.
    Whatever it does not cover is named on standard error, with its line.
    """
    if _recorder:
        from samebits.adapters import reproducible_numerics

        reproducible_numerics.install(_recorder)
    from samebits import numerics

    numerics.enable()


def step() -> None:
    """Ends a training step. From the first call on, optimizer steps no longer count as steps."""
    if _recorder:
        _recorder.steps.mark()


def metric(name: str, value: object) -> None:
    """Adds a number, an array or a tensor to the results of the run."""
    if _recorder:
        _recorder.results.metric(name, value)


@contextmanager
def evaluation() -> Iterator[None]:
    """Declares that the draws and batches inside are meant to repeat."""
    if not _recorder:
        yield
        return
    _recorder.context.evaluating += 1
    try:
        yield
    finally:
        _recorder.context.evaluating -= 1
