"""What a program may tell the recorder. Each call does nothing when the program is not being recorded.

PYTEST_DONT_REWRITE: pytest would warn that the recorder has imported this package of a plugin before it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from samebits.recorder.core import Recorder

__all__ = ["evaluation", "metric", "step"]

_recorder: "Recorder | None" = None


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
