"""Which files the program reads and writes, so that one run's reading another's output can be told."""

import builtins
import io
import os
from typing import Any

from samebits.recorder.core import Recorder
from samebits.recorder.sites import library_markers

_WHAT = "files"
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib/", "/usr/share/", "/usr/local/lib/")
_CODE = (".py", ".pyc", ".so")
_MOST_FILES = 10_000

_seen: set[tuple[str, bool]] = set()


def record_file(recorder: Recorder, file: object, written: bool) -> None:
    if not isinstance(file, str | bytes | os.PathLike) or recorder.context.muted:
        return
    path = os.path.abspath(os.fsdecode(file))
    if (path, written) in _seen or path.startswith(_SYSTEM) or path.endswith(_CODE):
        return
    if any(marker in path for marker in library_markers):
        return
    if len(_seen) >= _MOST_FILES:
        recorder.gap(_WHAT, f"only the first {_MOST_FILES} of a process are recorded")
        return
    _seen.add((path, written))
    site = recorder.sites.here("open")
    if site.in_program:
        recorder.trace.emit("file", site=site, path=path, written=written)


def install(recorder: Recorder) -> None:
    def opened(_: object, file: object, mode: str = "r", *args: Any, **kwargs: Any) -> None:
        if "r" in mode:
            record_file(recorder, file, written=False)
        if "r" not in mode or "+" in mode:
            record_file(recorder, file, written=True)

    def moved(_: None, src: object, dst: object, **kwargs: Any) -> None:
        record_file(recorder, dst, written=True)

    recorder.observe(io, "open", _WHAT, opened)
    builtins.open = io.open
    for name in ("rename", "replace"):
        recorder.observe(os, name, _WHAT, moved)
