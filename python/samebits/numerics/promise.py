"""Reports each line at which a program *voids the promise*: it uses arithmetic whose bits may depend on the machine."""

import os
import sys
from collections.abc import Callable, Iterator
from types import FrameType

_LIBRARIES = (os.path.dirname(os.path.dirname(__file__)) + os.sep, os.path.dirname(os.__file__) + os.sep, "<frozen ")


def library_frames() -> Iterator[FrameType]:
    """The frames between here and the user's own code, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (frame.f_code.co_filename.startswith(_LIBRARIES) or "-packages/" in frame.f_code.co_filename):
        yield frame
        frame = frame.f_back


def users_line() -> str:
    """The innermost line outside the libraries, or else the outermost."""
    *_, outermost = library_frames()
    frame = outermost.f_back or outermost
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def message(place: str, what: str, why: str) -> str:
    return f"samebits: {place}: {what} voids the promise of the same bits: {why}"


def _print(what: str, why: str) -> None:
    """Prints directly, since many programs filter Python's warnings out."""
    print(message(users_line(), what, why), file=sys.stderr)


report: Callable[[str, str], None] = _print  # the recorder replaces this
_reported: set[tuple[str, str]] = set()


def void(what: str, why: str) -> None:
    """Reports that `what` voids the promise, once for each line."""
    if (key := (what, users_line())) not in _reported:
        _reported.add(key)
        report(what, why)
