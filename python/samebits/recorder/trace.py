"""This process's trace file, and its place among the processes of the run."""

import itertools
import os
from typing import Any

from samebits.recorder.native import VERSION, extension
from samebits.recorder.settings import Settings
from samebits.recorder.sites import Site


class Trace:
    """The header is written late, since a process learns its rank and its thread count only as it runs."""

    def __init__(self, settings: Settings, details: dict[str, str], name: str, role: str, rank: int) -> None:
        self._settings, self._details = settings, details
        self.name, self.role, self.rank, self.worker = name, role, rank, -1
        self.pooled = False  # a pool's worker: its tasks vary, so it cannot be compared with one in another run
        self.starting_step = -1  # a child begins in the step that started it
        self.writer = extension.Writer(self)
        self.emit, self.op = self.writer.emit, self.writer.op
        self._file = ""
        self._begun = self._opened = self._ended = False

    def reserve(self) -> None:
        """Leaves a trace with only a header, so that a process killed early shows as cut short."""
        extension.Writer(self).open(self._claim(), self._header())

    def open(self) -> None:
        if not self._opened:
            self._opened = True
            self.writer.open(self._claim(), self._header())

    def flush(self) -> None:
        if self._begun:
            self.open()
            self.writer.flush()

    def end(self, **fields: Any) -> None:
        """Ends the trace. A helper that recorded nothing leaves no file."""
        if not self._ended and (self._begun or self._file):
            self.open()
            self.emit("end", **fields)
        self._ended = True
        self.writer.stop()

    def begin(self) -> None:
        """The writer calls this before the first event."""
        self._begun = True
        if self.starting_step >= 0:
            self.emit("step", step=self.starting_step)

    def declare(self, site: Site) -> None:
        """The writer calls this before the first event that names the site."""
        fields = {"id": site.id, "op": site.op, "frames": site.frames, "role": site.role, "library": site.library}
        self.emit("site", **fields, forward_op=site.forward_op, backward=bool(site.forward_op))

    def _claim(self) -> str:
        """Picks a name that no other process of the run has."""
        base = self.name
        numbers = itertools.count(2)
        while not self._file:
            file = os.path.join(self._settings.trace_dir, (self.name.replace("/", ".") or "main") + ".sbtrace")
            try:
                os.close(os.open(file, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666))
                self._file = file
            except FileExistsError:
                self.name = f"{base or 'main'}+{next(numbers)}"
        return self._file

    def _header(self) -> dict[str, Any]:
        return {
            "producer": "python",
            "version": VERSION,
            "target": self._settings.target,
            "settings": {**self._details, "role": self.role},
            "rank": self.rank,
            "worker": self.worker,
            "process": self.name,
            "pooled": self.pooled,
        }
