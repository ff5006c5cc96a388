"""Records what a program saves in a known format. It is digested by value, since the bytes may hold a date."""

import functools
import os
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from samebits.adapters.host.files import record_file
from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import ResultKind, combine

_WHAT = "saved results"
_DEEPEST = 12
_MOST_PARTS = 64
# By module: its saving functions, and the position of their file argument. The other arguments are what is saved.
_SAVERS = {
    "pickle": (("dump",), 1),
    "joblib": (("dump",), 1),
    "numpy": (("save", "savez", "savez_compressed"), 0),
    "torch": (("save",), 1),
    "safetensors.torch": (("save_file",), 1),
}
_FILE_KEYWORDS = ("file", "filename", "f")


def stored(value: object, names: list[str], seen: set[int], depth: int = 0) -> int:
    """Like `values.digest`, but looks into sets and objects, and ignores text that contains one of `names`."""
    if isinstance(value, str | os.PathLike):
        text = str(value)
        return 1 if any(len(name) > 4 and name[:6] in text for name in names[-64:] + names[:4]) else values.digest(text)
    if depth > _DEEPEST or values.array_kind(value) or isinstance(value, int | float | bytes | type | ModuleType):
        return values.digest(value)
    inner = functools.partial(stored, names=names, seen=seen, depth=depth + 1)
    if isinstance(value, list | tuple):
        numeric = bool(value) and type(value[0]) in (int, float)
        return values.digest(value) if numeric else combine(*map(inner, value))
    if isinstance(value, set | frozenset):
        return values.in_any_order([*map(inner, value)])
    if isinstance(value, Mapping):
        return values.in_any_order([combine(inner(key), inner(item)) for key, item in list(value.items())])
    by_type = values.digest(type(value).__name__)
    if (known := values.digest(value)) != by_type or callable(getattr(value, "__code__", None)) or id(value) in seen:
        return known
    seen.add(id(value))
    attributes = getattr(value, "__dict__", {})
    return combine(by_type, inner({name: item for name, item in attributes.items() if not name.endswith("hooks")}))


def _nameless(value: object, seen: set[int], depth: int = 0) -> int:
    """A digest without paths or the names of keys, attributes and classes, which change when code is refactored."""
    if isinstance(value, os.PathLike) or (isinstance(value, str) and "/" in value):
        return 1
    if depth > _DEEPEST or values.array_kind(value) or isinstance(value, str | int | float | bytes | type | ModuleType):
        return values.digest(value)
    inner = functools.partial(_nameless, seen=seen, depth=depth + 1)
    if isinstance(value, list | tuple):
        numeric = bool(value) and type(value[0]) in (int, float)
        return values.digest(value) if numeric else combine(0, *map(inner, value))
    if isinstance(value, set | frozenset | Mapping):
        return values.in_any_order([*map(inner, list(value.values() if isinstance(value, Mapping) else value))])
    if (known := values.digest(value)) != values.digest(type(value).__name__):
        return known
    if id(value) in seen:
        return 0
    seen.add(id(value))
    return inner({name: item for name, item in getattr(value, "__dict__", {}).items() if not name.endswith("hooks")})


def _parts(contents: list[object]) -> str:
    """A digest for each entry of what is saved, so that a lock can leave out one that holds a timing."""
    parts = [part for one in contents for part in (one.values() if isinstance(one, Mapping) else [one])]
    groups = parts if len(parts) <= _MOST_PARTS else [parts]
    return " ".join(f"{_nameless(group, set()):x}" for group in groups)


def install(recorder: Recorder) -> None:
    def save(position: int, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        owner = sites.caller()
        file = args[position] if len(args) > position else next(filter(None, map(kwargs.get, _FILE_KEYWORDS)), None)
        path = file if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
        if owner is sites.Owner.STANDARD_LIBRARY or not isinstance(path, str | os.PathLike):
            return result
        with recorder.guard(_WHAT):
            site, full = recorder.sites.here("save"), os.path.abspath(path)
            if site.in_program and (owner is sites.Owner.USER or full.startswith(os.path.join(os.getcwd(), ""))):
                contents = [part for part in (*args, *kwargs.values()) if part is not file]
                digest = stored(contents, recorder.results.names, set())
                record_file(recorder, full, written=True)
                fields = {"label": full, "text": _parts(contents), "by_library": owner is not sites.Owner.USER}
                recorder.results.incidental(site, f"saved {site.key:016x}", digest, ResultKind.SAVED, **fields)
        return result

    def follow(functions: tuple[str, ...], position: int, module: ModuleType) -> None:
        for function in functions:
            wrap(module, function, functools.partial(save, position))

    for module, (functions, position) in _SAVERS.items():
        recorder.after_import(module, _WHAT, functools.partial(follow, functions, position))
