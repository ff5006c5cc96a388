"""Says where a program leaves the arithmetic that gives the same bits everywhere."""

import os
import sys
import sysconfig
from collections.abc import Callable
from types import FrameType

_LIBRARIES = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    *(sysconfig.get_path(folder) + os.sep for folder in ("stdlib", "purelib", "platlib")),
    "<frozen ",
)


def _users_frame() -> FrameType:
    """The innermost frame outside the libraries, or else the outermost."""
    frame = sys._getframe(1)
    while frame.f_back and (
        frame.f_code.co_filename.startswith(_LIBRARIES) or "-packages/" in frame.f_code.co_filename
    ):
        frame = frame.f_back
    return frame


def _print(what: str, why: str) -> None:
    frame = _users_frame()
    place = f"{frame.f_code.co_filename}:{frame.f_lineno}"
    print(f"samebits: {place}: {what} voids the promise of the same bits: {why}", file=sys.stderr)


# The recorder adds a listener. Printing is no warning of Python's, since many programs filter those out.
listeners: list[Callable[[str, str], None]] = [_print]
_reported: set[tuple[str, str, int]] = set()


def void(what: str, why: str) -> None:
    """Tells the listeners, once for each thing and line."""
    frame = _users_frame()
    key = what, frame.f_code.co_filename, frame.f_lineno
    if key not in _reported:
        _reported.add(key)
        for listener in listeners:
            listener(what, why)
