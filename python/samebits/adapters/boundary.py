"""Records calls into native libraries by their inputs and results, since nothing inside them can be seen."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from samebits.recorder import reach, sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, force_attribute, wrap
from samebits.recorder.native import OpKind, ResultKind, Value, combine, digest_text
from samebits.recorder.sites import Site

_UNKNOWN = 0  # the digest of an input that cannot be observed

_details: list[tuple[type | tuple[type, ...], Callable[[Any], object]]] = []


def register_detail(types: type | tuple[type, ...], detail: Callable[[Any], object]) -> None:
    """Registers more of an object to compare. It is kept out of the object's own digest, which stored locks hold."""
    _details.append((types, detail))


def details(value: object) -> list[int]:
    """One digest of the registered details of the value and of all it holds, such as a pipeline's booster; or none."""

    def inside(path: str, holder: Any) -> list[reach.Held]:
        return [] if any(issubclass(type(holder), types) for types, _ in _details) else reach.members(path, holder)

    held = [found for _, found in reach.held(inside, [[("", value)]])] if _details else []
    digests = [
        values.digest(detail(found)) for found in held for types, detail in _details if issubclass(type(found), types)
    ]
    return [combine(*digests)] if digests else []


def _input(value: object) -> int:
    """An argument's digest, or _UNKNOWN for a function or an unknown object, which may hide data that differs."""
    parts: Any = value.values() if isinstance(value, dict) else value if type(value) in (list, tuple) else ()
    digest = values.digest(value)
    unknown = value is not None and digest == digest_text(type(value).__name__)
    return _UNKNOWN if unknown or any(map(callable, parts)) else digest


def record(recorder: Recorder, site: Site, inputs: list[int], output: Value) -> None:
    """Records the call as an op, and as a result that stays out of the run's digest."""
    recorder.trace.op(site, recorder.identity(site), inputs, output, OpKind.ESTIMATOR)
    label = f"the result of {site.op}"
    fields = {"variable": f"{label} {recorder.context.strand:x}", "label": label, "kind": ResultKind.OUTPUT}
    recorder.trace.emit("write", site=site, identity=recorder.identity(site), value=output, incidental=True, **fields)


def observe(recorder: Recorder, owner: Any, name: str, op: str, outcome: Callable[..., object] | None = None) -> None:
    """Records the calls that the user's own code makes. `op` begins with the library's name.

    `outcome(result, *args)` returns what to compare of a call, if that is not its result.
    """

    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if sites.caller() is not sites.Owner.USER or recorder.context.muted:
            return original(*args, **kwargs)
        inputs = [_UNKNOWN]
        with recorder.guard(op):
            inputs = [*map(_input, (*args, *kwargs.values())), *details((args, kwargs))]
        result = original(*args, **kwargs)
        with recorder.guard(op):
            site = recorder.sites.here(op)
            site.library = op.partition(".")[0]
            record(recorder, site, inputs, values.value_of(outcome(result, *args) if outcome else result))
        return result

    original = getattr(owner, name, None)
    if original is None:  # not in this release
        return
    wrap(owner, name, around)
    home = sys.modules.get(getattr(original, "__module__", ""))
    if inspect.ismodule(owner) and getattr(home, name, None) is original:  # where pickle looks for it
        force_attribute(home, name, getattr(owner, name))


def digest_by_construction(recorder: Recorder, cls: type, state: Callable[[Any], object]) -> None:
    """Digests a table that the library keeps in native memory by its constructor's arguments and its `state`."""

    def init(original: Function, table: Any, /, *args: Any, **kwargs: Any) -> None:
        with recorder.guard(cls.__name__):
            table._samebits = combine(*map(values.digest, (*args, *kwargs.values())), *details((args, kwargs)))
        original(table, *args, **kwargs)

    wrap(cls, "__init__", init)
    values.register_container(cls, functools.partial(_made_from, state))


def _made_from(state: Callable[[Any], object], table: Any) -> object:
    return [vars(table).get("_samebits"), state(table)]
