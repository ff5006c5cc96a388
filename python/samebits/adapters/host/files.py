"""Records which files the program reads and writes. What it writes is a result, and reading that back is a restore."""

import builtins
import io
import os
from typing import Any

from samebits.recorder import sites
from samebits.recorder.core import Recorder
from samebits.recorder.native import SiteRole
from samebits.recorder.sites import library_markers

_WHAT = "files"
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib/", "/usr/share/", "/usr/local/lib/")
_CODE = (".py", ".pyc", ".so")
_MOST_FILES = 10_000

_seen: set[tuple[str, bool]] = set()


def record_file(recorder: Recorder, file: object, written: bool, appends: bool = False) -> None:
    if not isinstance(file, str | bytes | os.PathLike) or recorder.context.muted:
        return
    path = os.path.abspath(os.fsdecode(file))
    if (path, not written) in _seen:  # each switch between writing and reading is recorded
        _seen.discard((path, not written))
    if (path, written) in _seen or path.startswith(_SYSTEM) or path.endswith(_CODE):
        return
    if any(marker in path for marker in library_markers):
        return
    if len(_seen) >= _MOST_FILES:
        recorder.gap(_WHAT, f"only the first {_MOST_FILES} of a process are recorded")
        return
    _seen.add((path, written))
    op, role = ("append", SiteRole.APPEND) if appends else ("open", SiteRole.GENERAL)
    site = recorder.sites.here(op)
    if site.in_program:
        if written:
            recorder.results.write_names()
        # The file counts as the user's own unless a library lies between their line and `open`.
        if not any(sites.owners[frame.f_code.co_filename] is sites.Owner.LIBRARY for frame in sites.library_frames()):
            site = recorder.sites.at(op, tuple(frame for frame in site.frames if not frame.library))
        recorder.trace.emit("file", site=site.with_role(role), path=path, written=written)


def install(recorder: Recorder) -> None:
    def opened(_: object, file: object, mode: str = "r", *args: Any, **kwargs: Any) -> None:
        if "r" in mode:
            record_file(recorder, file, written=False)
        if "r" not in mode or "+" in mode:
            record_file(recorder, file, written=True, appends="a" in mode)

    def moved(_: None, src: object, dst: object, **kwargs: Any) -> None:
        record_file(recorder, dst, written=True)

    recorder.on_fork.append(_seen.clear)
    recorder.on_finish.append(lambda: recorder.results.write_names() if _seen else None)
    recorder.observe(io, "open", _WHAT, opened)
    builtins.open = io.open
    for name in ("rename", "replace"):
        recorder.observe(os, name, _WHAT, moved)
