"""This process's trace file, and its place among the processes of the run."""

import itertools
import os
import threading
from collections import deque
from collections.abc import Sequence
from typing import Any

from samebits.recorder.native import VERSION, OpKind, Writer
from samebits.recorder.settings import Settings
from samebits.recorder.sites import Site

_MOST_WAITING_EVENTS = 50_000
_MOST_WORDS = 1 << 13
# Between two kernels the encoder is in no cache, and several times slower. So the events of every step queue up.
_QUEUED = frozenset({"draw", "write", "metric"})
_LONGEST_QUEUE = 256


class _Names(dict[str, int]):
    def __missing__(self, name: str) -> int:
        return self.setdefault(name, len(self))


class Trace:
    """The header is written late, since a process learns its rank and its thread count only as it runs."""

    def __init__(self, settings: Settings, details: dict[str, str], name: str, role: str, rank: int) -> None:
        self._settings, self._details = settings, details
        self.name, self.role, self.rank, self.worker = name, role, rank, -1
        self.pooled = False  # its tasks come by chance, so it cannot be compared with its twin in another run
        self.starting_step = -1  # a child begins in the step that started it
        self._writer = Writer(self._declare)
        self._words: list[int] = []  # the latest ops, which follow the queue
        self._queue: deque[tuple[str, dict[str, Any]] | list[int]] = deque()
        self._writing = threading.RLock()
        self._names = _Names()
        self._file = ""
        self._events = 0
        self._opened = self._ended = False

    def reserve(self) -> None:
        """Leaves a trace with only a header, so that a process killed early shows as cut short."""
        placeholder = Writer(self._declare)
        placeholder.open(self._claim(), self._header())
        placeholder.free()

    def open(self) -> None:
        if not self._opened:
            self._opened = True
            self._writer.open(self._claim(), self._header())

    def flush(self) -> None:
        self._write_queue()
        if self._events:
            self.open()
            self._writer.flush()

    def end(self, **fields: Any) -> None:
        """A helper that recorded nothing leaves no file."""
        if not self._ended and (self._events or self._file):
            self.open()
            self.emit("end", **fields)
        self._ended = True

    def emit(self, event: str, /, **fields: Any) -> None:
        """Writes any event of audit/trace/events.h. A Site stands for its id."""
        if self._words:
            self._queue_ops()
        if self._accepts(1):
            self._queue.append((event, fields))
            if event not in _QUEUED or len(self._queue) > _LONGEST_QUEUE:
                self._write_queue()

    def op(
        self,
        site: Site,
        identity: int,
        inputs: Sequence[int],
        output: tuple[int, str, Sequence[int]],
        kind: OpKind = OpKind.KERNEL,
        device: str = "cpu",
        host_inputs: int = 0,
        elements: int = 0,
    ) -> None:
        if site.declared_in is not self:
            self._declare(site)
        digest, dtype, shape = output
        names = self._names
        head = (
            site.id,
            identity,
            kind,
            host_inputs,
            elements,
            digest,
            names[dtype],
            names[device],
            len(shape),
            len(inputs),
        )
        self._words.extend((*head, *shape, *inputs))
        if len(self._words) > _MOST_WORDS:
            self._write_queue()

    def _queue_ops(self) -> None:
        words, self._words = self._words, []
        if words and self._accepts(len(words) // 16):
            self._queue.append(words)

    def _write_queue(self) -> None:
        self._queue_ops()
        with self._writing:
            while self._queue:
                entry = self._queue.popleft()
                if isinstance(entry, list):
                    self._writer.write_ops(entry, self._names)
                else:
                    self._writer.write(*entry)

    def _accepts(self, events: int) -> bool:
        if not self._events and self.starting_step >= 0:
            self._writer.write("step", {"step": self.starting_step})
        self._events += events
        if self._events >= _MOST_WAITING_EVENTS:
            self.open()
        return not self._ended

    def _declare(self, site: Site) -> int:
        """Skips the queue, since the event that names the site may be on its way out of it."""
        if site.declared_in is not self:
            fields = {"id": site.id, "op": site.op, "frames": site.frames, "forward_op": site.forward_op}
            if self._accepts(1):
                self._writer.write("site", {**fields, "backward": bool(site.forward_op), "role": site.role})
            site.declared_in = self
        return site.id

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
