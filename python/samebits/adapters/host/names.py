"""Collects strings that are new in each run, such as process ids and temporary names, so that rules can ignore them."""

import os
from types import ModuleType
from typing import Any

from samebits.recorder.core import Recorder

_WHAT = "temporary names"
_MOST_NAMES = 10_000


def install(recorder: Recorder) -> None:
    left = _MOST_NAMES

    def note(name: object, /, *args: Any, **kwargs: Any) -> None:
        nonlocal left
        if left > 0:
            left -= 1
            recorder.results.names.append(str(name))

    def note_process() -> None:
        for name in (os.getpid(), os.getppid()):
            note(name)

    def follow_processes(module: ModuleType) -> None:
        recorder.observe(module.BaseProcess, "start", _WHAT, lambda _, process: note(process.pid))

    def follow_commands(module: ModuleType) -> None:
        recorder.observe(module.Popen, "__init__", _WHAT, lambda _, process, *args, **kwargs: note(process.pid))

    def follow(module: str, *functions: str) -> None:
        def observe(imported: ModuleType) -> None:
            for function in functions:
                recorder.observe(imported, function, _WHAT, note)

        recorder.after_import(module, _WHAT, observe)

    note_process()
    recorder.on_fork.append(note_process)
    note(os.path.join(os.environ.get("TMPDIR") or "/tmp", ""))
    note(os.environ.get("SAMEBITS_RUN_DIR", ""))
    follow("uuid", "uuid1", "uuid4")
    follow("secrets", "token_hex", "token_urlsafe")
    recorder.after_import(
        "tempfile", _WHAT, lambda module: recorder.observe(module._RandomNameSequence, "__next__", _WHAT, note)
    )
    recorder.after_import("multiprocessing.process", _WHAT, follow_processes)
    recorder.after_import("subprocess", _WHAT, follow_commands)
