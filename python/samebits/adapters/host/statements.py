"""The lists, dictionaries and arrays that the user's lines make while the program prepares its data.

An op sees only that its input differs. This finds the line where the same items first came in another order. It
watches the first calls of each function, and stops after the first steps or a fixed number of lines.
"""

import sys
from types import FrameType
from typing import Any

from samebits.adapters.host.lines import look_up, names_by_line
from samebits.recorder import source, values
from samebits.recorder.core import Recorder
from samebits.recorder.native import OpKind, Value, combine
from samebits.recorder.sites import Owner, describe, owners

_WHAT = "the order of lists and dictionaries"
_CALLS_PER_FUNCTION = 2
_LAST_STEP = 1
_MOST_LINES = 500_000
_MOST_ITEMS = 20_000  # of one value
_MOST_ITEMS_IN_ALL = 500_000
_SMALL_SET = 5  # a larger one is all but sure to have another order under the next hash seed
_ALLOCATORS = frozenset({".empty", ".empty_like"})


def _items(value: Any, room: int) -> list[int] | None:
    """A digest per item, or None for a value that has no order worth its cost."""
    kind = values.array_kind(value)
    if kind and type(value).__name__ == "ndarray":
        return kind.rows(value) if value.ndim and len(value) <= room and value.size <= 100 * _MOST_ITEMS else None
    if type(value) is float or (kind and type(value).__module__ == "numpy"):
        return [values.digest(value)]
    if type(value) is str:
        return [values.digest(character) for character in value] if len(value) <= 256 else None
    if isinstance(value, list | tuple | dict) and type(value).__module__ in ("builtins", "collections"):
        return [values.digest(item, values.DEEPEST - 2) for item in list(value)] if len(value) <= room else None
    return None


def _follows_a_set(frame: FrameType, line: int, value: Any) -> bool:
    """Whether the line may have made this list or dictionary of strings by going through a set."""
    mentioned = names_by_line(frame.f_code).get(line, ())
    if not isinstance(value, list | tuple | dict) or "sorted" in mentioned or ".sort" in mentioned:
        return False
    if not all(type(item) is str for item in value):
        return False
    held = any(type(look_up(frame, name)) in (set, frozenset) for name in mentioned)
    return held or source.makes_set(frame.f_code.co_filename, line)


class _Statements:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._calls: dict[int, int] = {}
        self.lines_left = _MOST_LINES
        self._items_left = _MOST_ITEMS_IN_ALL
        self.tracer = self._on_call

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        if owners[code.co_filename] is not Owner.USER or code.co_name.endswith(("comp>", "expr>", "lambda>")):
            return None
        calls = self._calls[id(code)] = self._calls.get(id(code), 0) + 1
        return _Call(self, frame).on_event if calls <= _CALLS_PER_FUNCTION else None

    def stop(self) -> None:
        if sys.gettrace() is self.tracer:
            sys.settrace(None)

    def on_step(self) -> None:
        if self._recorder.steps.current > _LAST_STEP:
            self.stop()

    def record(self, frame: FrameType, line: int, name: str, value: Any, known: dict[str, int]) -> None:
        recorder = self._recorder
        with recorder.guard(_WHAT):
            mentioned = names_by_line(frame.f_code).get(line, ())
            hashed = type(value) is int and "hash" in mentioned
            items = [values.digest(value)] if hashed else _items(value, min(_MOST_ITEMS, self._items_left))
            if not items or name in source.timed_names(frame.f_code.co_filename):
                return
            self._items_left -= len(items)
            digest = values.digest(value) if values.array_kind(value) else combine(*items)
            small_set = 2 <= len(items) <= _SMALL_SET and _follows_a_set(frame, line, value)
            if known.get(name) == digest and not small_set:
                return
            known[name] = digest
            allocates = not _ALLOCATORS.isdisjoint(mentioned)
            op = ("set-order " if small_set else "assign ") + name.lstrip(".")
            site = recorder.sites.at(op, (describe(frame.f_code, line),))
            output = Value(digest, type(value).__name__, (len(items),))
            kind = OpKind.ALLOCATION if allocates else OpKind.STATEMENT
            recorder.trace.op(site, recorder.identity(site), [], output, kind, elements=values.in_any_order(items))


class _Call:
    """Values are digested when a line is reached for the first time, so a loop costs no more than one pass."""

    def __init__(self, statements: _Statements, frame: FrameType) -> None:
        self._statements = statements
        self._names = names_by_line(frame.f_code)
        self._reached: set[int] = set()
        self._mentioned: dict[str, int] = {}  # with the line that did so last
        self._known: dict[str, int] = {}

    def on_event(self, frame: FrameType, event: str, argument: object) -> Any:
        statements, line = self._statements, frame.f_lineno
        if event == "return" or line not in self._reached:
            self._reached.add(line)
            for name, last_line in self._mentioned.items():
                statements.record(frame, last_line, name, look_up(frame, name), self._known)
            self._mentioned = {}
        if event == "return":
            statements.record(frame, line, "the returned value", argument, self._known)
        for name in self._names.get(line, ()):
            self._mentioned[name] = line
        statements.lines_left -= 1
        if statements.lines_left <= 0:
            statements.stop()
        return self.on_event


def install(recorder: Recorder) -> None:
    if sys.gettrace() is None and recorder.trace.role != "helper":
        statements = _Statements(recorder)
        recorder.steps.on_step.append(statements.on_step)
        recorder.on_fork.append(statements.stop)
        recorder.on_finish.append(statements.stop)
        sys.settrace(statements.tracer)
