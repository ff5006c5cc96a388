"""Finds the objects that the program holds, each with an expression that reaches it, such as `state["model"]`.

The search reads only dictionaries and sequences, and so runs none of the program's code. The expressions are used in
messages.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

from samebits.recorder import sites, values

Held = tuple[str, Any]

_MOST_OBJECTS = 20_000
_MOST_ITEMS = 64  # searched in one list or dictionary; a longer one holds data
_DEEPEST = 5
_PLAIN = (str, bytes, int, float, type(None), type, ModuleType, FunctionType, MethodType)

# What IPython keeps among a notebook's variables, such as `_` and `Out`.
shell_variables: dict[str, object] = {}


def attributes(holder: object) -> dict[str, Any]:
    try:
        found = object.__getattribute__(holder, "__dict__")
    except AttributeError:
        return {}
    return found if isinstance(found, dict) else {}


def subscript(key: object) -> str:
    return f'["{key}"]' if type(key) is str else f"[{key}]" if type(key) is int else "[...]"


def members(path: str, holder: Any) -> list[Held]:
    """What a container or an ordinary object holds."""
    kind = type(holder)
    for sequence in (list, tuple, deque):
        if issubclass(kind, sequence):
            items = list(itertools.islice(sequence.__iter__(holder), _MOST_ITEMS))
            return [(f"{path}[{index}]", item) for index, item in enumerate(items)]
    if issubclass(kind, dict):
        return [(path + subscript(key), item) for key, item in list(itertools.islice(dict.items(holder), _MOST_ITEMS))]
    if values.array_kind(holder):
        return []
    return [(f"{path}.{name}", item) for name, item in list(attributes(holder).items())]


def variables(namespace: Any) -> list[Held]:
    named = [(name, value) for name, value in list(namespace.items()) if not name.startswith(("__", "."))]
    return [(name, value) for name, value in named if not is_the_shells(name, value)]


def is_the_shells(name: str, value: object) -> bool:
    return name in shell_variables and shell_variables[name] is value


def _user_scopes() -> list[list[Held]]:
    frames = [frame for frame in sites.stack() if sites.owners[frame.f_code.co_filename] is sites.Owner.USER]
    modules = {id(frame.f_globals): frame.f_globals for frame in frames}
    return [variables(namespace) for namespace in (*(frame.f_locals for frame in frames), *modules.values())]


def held(
    inside: Callable[[str, Any], list[Held]] = members, scopes: Iterable[list[Held]] | None = None
) -> Iterator[Held]:
    """Yields each object once, with its shortest expression in the innermost scope that reaches it.

    `inside` returns the members of an object that are to be searched. The default scopes are the user's frames.
    """
    seen: dict[int, object] = {}
    for level in _user_scopes() if scopes is None else scopes:
        for _ in range(_DEEPEST):
            deeper: list[Held] = []
            for path, found in level:
                if issubclass(type(found), _PLAIN) or id(found) in seen:
                    continue
                if len(seen) == _MOST_OBJECTS:
                    return
                seen[id(found)] = found
                yield path, found
                deeper += inside(path, found)
            level = deeper
