"""Restores the file name of functions that cloudpickle sends to a worker, so that findings point to their lines."""

import sys
from types import CodeType
from typing import Any

from samebits.adapters import CLOUDPICKLES
from samebits.recorder import cells
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap, wrapped

_NO_FILE = "<dynamic-code>"


def _in_file(code: CodeType, file: str) -> CodeType:
    constants = tuple(_in_file(item, file) if isinstance(item, CodeType) else item for item in code.co_consts)
    return code.replace(co_filename=file, co_consts=constants)


def _make_function(original: Function, code: CodeType, namespace: dict[str, Any], /, *args: Any) -> Any:
    file = namespace.get("__file__")
    if code.co_filename == _NO_FILE and isinstance(file, str):
        code = _in_file(code, file)
    return original(code, namespace, *args)


def _reduce_code(original: Function, code: CodeType) -> Any:
    """A notebook has no `__file__`, so its functions take their cell's name along."""
    make, parts = original(code)
    if cells.is_cell(code.co_filename):
        parts = tuple(code.co_filename if isinstance(part, str) and part == _NO_FILE else part for part in parts)
    return make, parts


def install(recorder: Recorder) -> None:
    for name in CLOUDPICKLES:
        module = sys.modules.get(name)
        # Releases without this function keep the file's name.
        if module and hasattr(module, "_make_function") and not hasattr(module._make_function, "__wrapped__"):
            wrap(module, "_make_function", _make_function)
            reducers = module.Pickler._dispatch_table
            reducers[CodeType] = wrapped(reducers[CodeType], _reduce_code)
