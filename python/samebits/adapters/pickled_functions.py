"""Restores the file name of functions that cloudpickle sends to a worker, so that findings point to their lines."""

import sys
from types import CodeType
from typing import Any

from samebits.adapters import CLOUDPICKLES
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap

_NO_FILE = "<dynamic-code>"


def _in_file(code: CodeType, file: str) -> CodeType:
    constants = tuple(_in_file(item, file) if isinstance(item, CodeType) else item for item in code.co_consts)
    return code.replace(co_filename=file, co_consts=constants)


def _make_function(original: Function, code: CodeType, namespace: dict[str, Any], /, *args: Any) -> Any:
    file = namespace.get("__file__")
    if code.co_filename == _NO_FILE and isinstance(file, str):
        code = _in_file(code, file)
    return original(code, namespace, *args)


def install(recorder: Recorder) -> None:
    for name in CLOUDPICKLES:
        module = sys.modules.get(name)
        # Releases without this function keep the file's name.
        if module and hasattr(module, "_make_function") and not hasattr(module._make_function, "__wrapped__"):
            wrap(module, "_make_function", _make_function)
