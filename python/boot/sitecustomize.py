"""Starts the recorder in every Python process that finds this folder on PYTHONPATH.

Pythons that are too old to be recorded run this file too, so it must avoid newer syntax.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

_HERE = os.path.dirname(os.path.abspath(__file__))


def _load(name: str, path: "list[str]") -> None:
    spec = PathFinder.find_spec(name, path)
    if spec and spec.loader:
        sys.modules[name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


def _start_recorder() -> str:
    """Returns why this process cannot be recorded, or "" once the recorder has started."""
    if sys.version_info < (3, 10):  # noqa: UP036
        return "recording needs Python 3.10 or newer"
    if "t" in sys.abiflags:
        return "a free-threaded Python cannot be recorded; use a build with the GIL"
    try:
        _load("samebits", [os.path.dirname(_HERE)])
        from samebits.recorder.bytecode import cache_if_needed

        cache_if_needed()
        from samebits.recorder.start import start

        start()
    except Exception as error:
        return f"the recorder failed to start: {type(error).__name__}: {error}"
    return ""


def _leave_note(why: str) -> None:
    """Leaves a note in place of a trace, which cannot be written here. See src/runner/unrecorded.h for its reader."""
    what = f"a process of Python {sys.version.split()[0]}"
    sys.stderr.write(f"samebits: {why}\n")
    with open(os.path.join(os.environ["SAMEBITS_TRACE_DIR"], f"{os.getpid()}.unrecorded"), "w") as note:
        note.write(f"{what}\n{why}\n")


def _boot() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    if "SAMEBITS_TRACE_DIR" in os.environ:
        # A tool that a library runs with another interpreter is not part of the program, so it leaves no note.
        started_by_library = os.environ.get("SAMEBITS_OWN_CHILD") == ""
        obstacle = _start_recorder()
        if obstacle and not started_by_library:
            _leave_note(obstacle)
    _load("sitecustomize", sys.path)  # the user's own sitecustomize, which this file shadows


_boot()
