"""Starts the recorder in every Python process that finds this folder on PYTHONPATH."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

_HERE = os.path.dirname(os.path.abspath(__file__))


def _load(name: str, path: list[str]) -> None:
    spec = PathFinder.find_spec(name, path)
    if spec and spec.loader:
        sys.modules[name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


def _boot() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    if "SAMEBITS_TRACE_DIR" in os.environ:
        if sys.version_info < (3, 10):  # noqa: UP036
            sys.stderr.write("samebits: recording needs Python 3.10 or newer\n")
        else:
            _load("samebits", [os.path.dirname(_HERE)])
            from samebits.recorder.start import start

            start()
    _load("sitecustomize", sys.path)  # the one that this file hides


_boot()
