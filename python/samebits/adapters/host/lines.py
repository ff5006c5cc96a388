"""The names that each line of a function mentions, from its bytecode."""

import dis
import functools
from types import CodeType, FrameType
from typing import Any


@functools.lru_cache(maxsize=1024)
def names_by_line(code: CodeType) -> dict[int, tuple[str, ...]]:
    """Attributes start with a dot."""
    starts = dict(dis.findlinestarts(code))
    names: dict[int, dict[str, None]] = {}
    line = code.co_firstlineno
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset) or line
        if instruction.opname.startswith(("LOAD_", "STORE_")) and "CONST" not in instruction.opname:
            prefix = "." if instruction.opname.endswith(("_ATTR", "_METHOD")) else ""
            arguments = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
            names.setdefault(line, {}).update({prefix + name: None for name in arguments if isinstance(name, str)})
    return {line: tuple(found) for line, found in names.items()}


def look_up(frame: FrameType, name: str) -> Any:
    """Runs none of the program's code. An attribute is looked for on `self`."""
    variables = frame.f_locals
    if name.startswith("."):
        try:
            return object.__getattribute__(variables.get("self"), "__dict__").get(name[1:])
        except AttributeError:
            return None
    return variables[name] if name in variables else frame.f_globals.get(name)
