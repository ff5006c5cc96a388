"""Records the lists, dictionaries and arrays that the user's lines make while the program prepares its data.

An op shows only that its input differs between two runs. This line tracer finds the earlier line at which the same
items first came in another order, as when a list is made from a set.

Tracing is slow, so it watches only the first calls of each function, and stops after the first steps or when its budget
is spent. A value counts as new if a variable holds another object than before the line ran. Neither source nor bytecode
is read.
"""

import functools
import itertools
import sys
from types import FrameType
from typing import Any

from samebits.recorder import values
from samebits.recorder.core import Recorder
from samebits.recorder.native import OpKind, Value, combine, extension
from samebits.recorder.sites import Owner, describe, owners

_WHAT = "the order of lists and dictionaries"
_CALLS_PER_FUNCTION = 2
_LAST_STEP = 1
_MOST_LINES = 50_000
_MOST_LOOKS = 500_000  # variables examined
_MOST_ITEMS = 20_000  # of one value
_MOST_ITEMS_IN_ALL = 100_000
_SAMPLED = 8  # items of a collection within a collection
_WATCHED = 16  # collections that are watched for changes in place
_SMALL_SET = 5  # a larger set almost surely changes its order under another hash seed
_MOST_SMALL_SETS = 32

# The ids of the arrays that were just allocated without being written. An adapter adds to it.
fresh_allocations: set[int] = set()


def _item(item: Any) -> int:
    if type(item) in (list, tuple) and len(item) > _SAMPLED:
        item = len(item), item[:: len(item) // _SAMPLED]
    return values.digest(item, values.DEEPEST - 3)


def _is_collection(value: object) -> bool:
    return issubclass(type(value), list | tuple | dict) and type(value).__module__ in ("builtins", "collections")


def _items(value: Any, room: int) -> list[int] | None:
    """A digest per item, or None for a value that has no order worth its cost."""
    kind = values.array_kind(value)
    if kind and type(value).__name__ == "ndarray":
        return kind.rows(value) if value.ndim and len(value) <= room and value.size <= 100 * _MOST_ITEMS else None
    is_hash = type(value) is int and abs(value) > 2**32
    if type(value) is float or is_hash or (kind and type(value).__module__ == "numpy"):
        return [values.digest(value)]
    if type(value) is str:
        return [values.digest(character) for character in value] if len(value) <= 256 else None
    return [_item(item) for item in list(value)] if _is_collection(value) and len(value) <= room else None


def _outline(value: Any) -> object:
    """A cheap summary that changes when a list or a dictionary grows or is reordered."""
    return len(value), *map(id, itertools.islice(value, _SAMPLED))


def _variables(frame: FrameType) -> dict[str, Any]:
    """The frame's locals, and the attributes of a method's own object. Runs none of the program's code."""
    variables, code = dict(frame.f_locals), frame.f_code
    if code.co_argcount:
        try:
            attributes = object.__getattribute__(variables.get(code.co_varnames[0]), "__dict__")
            variables.update(("." + name, value) for name, value in attributes.items())
        except (AttributeError, TypeError):
            pass
    return variables


class _Statements:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._calls: dict[int, int] = {}
        self.lines_left, self.looks_left = _MOST_LINES, _MOST_LOOKS
        self._items_left = _MOST_ITEMS_IN_ALL
        self._small_sets: set[frozenset[str]] = set()
        self.tracer = functools.partial(
            extension.trace_owned, owners, Owner.USER, recorder.guarded(_WHAT, self._on_call)
        )
        self.tracer.__module__ = __name__  # hooks.untraced tells it from a debugger's tracer by this

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        if code.co_name.endswith(("comp>", "expr>", "lambda>")):
            return None
        calls = self._calls[id(code)] = self._calls.get(id(code), 0) + 1
        return self._recorder.guarded(_WHAT, _Call(self, frame).on_event) if calls <= _CALLS_PER_FUNCTION else None

    def stop(self) -> None:
        if sys.gettrace() is self.tracer:
            sys.settrace(None)

    def on_step(self) -> None:
        if self._recorder.steps.current > _LAST_STEP:
            self.stop()

    def _note_small_set(self, value: Any) -> None:
        if not (_is_collection(value) or type(value) in (set, frozenset)) or not 2 <= len(value) <= _SMALL_SET:
            return
        items = list(value)
        if not all(type(item) is str and len(item) <= 256 for item in items) or frozenset(items) in self._small_sets:
            return
        in_set_order = type(value) in (set, frozenset) or items in (list(set(items)), list({*items[::-1]}))
        if in_set_order and len(self._small_sets) < _MOST_SMALL_SETS:
            self._small_sets.add(frozenset(items))
            self._recorder.trace.emit("small_set", items=items, interpreter=sys.executable)

    def record(self, frame: FrameType, line: int, name: str, value: Any) -> None:
        recorder = self._recorder
        with recorder.guard(_WHAT):
            self._note_small_set(value)
            items = _items(value, min(_MOST_ITEMS, self._items_left))
            if not items:
                return
            self._items_left -= len(items)
            digest = values.digest(value) if values.array_kind(value) else combine(*items)
            site = recorder.sites.at("assign " + name.lstrip("."), (describe(frame.f_code, line),))
            output = Value(digest, type(value).__name__, (len(items),))
            kind = OpKind.ALLOCATION if id(value) in fresh_allocations else OpKind.STATEMENT
            recorder.trace.op(site, recorder.identity(site), [], output, kind, elements=values.in_any_order(items))


class _Call:
    """Traces one call. Values are digested only when a line is first reached, so a loop costs one pass."""

    def __init__(self, statements: _Statements, frame: FrameType) -> None:
        self._statements = statements
        self._reached: set[int] = set()
        self._line = frame.f_lineno  # the line that ran last
        # Ids, since references would keep the objects alive. An id can be reused, but only two lines later.
        self._ids = {name: id(value) for name, value in _variables(frame).items()}
        self._outlines: dict[str, object] = {}

    def on_event(self, frame: FrameType, event: str, argument: object) -> None:
        """The line tracer. It returns None, which leaves it in place."""
        statements, line = self._statements, frame.f_lineno
        if event == "return" or line not in self._reached:
            self._reached.add(line)
            self._record_changes(frame)
        if event == "return":
            statements.record(frame, line, "return", argument)
        self._line = line
        statements.lines_left -= 1
        if statements.lines_left <= 0 or statements.looks_left <= 0:
            statements.stop()

    def _record_changes(self, frame: FrameType) -> None:
        variables, ids, outlines = _variables(frame), self._ids, self._outlines
        self._statements.looks_left -= len(variables)
        changed = [name for name, value in variables.items() if ids.get(name) != id(value)]
        for name in changed:
            ids[name] = id(variables[name])
            outlines.pop(name, None)
        changed += [name for name, was in outlines.items() if name in variables and _outline(variables[name]) != was]
        for name in changed:
            value = variables[name]
            if isinstance(name, str):
                self._statements.record(frame, self._line, name, value)
            if _is_collection(value):
                outlines[name] = _outline(value)
                if len(outlines) > _WATCHED:
                    del outlines[next(iter(outlines))]
        fresh_allocations.clear()


def install(recorder: Recorder) -> None:
    if sys.gettrace() is None and recorder.trace.role != "helper":
        statements = _Statements(recorder)
        recorder.steps.on_step.append(statements.on_step)
        recorder.on_fork.append(statements.stop)
        recorder.on_finish.append(statements.stop)
        sys.settrace(statements.tracer)
