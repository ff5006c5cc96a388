"""Pins the clock: the baseline's readings are recorded, and the other runs are given the same ones.

Timings, time stamps and time limits then come out the same in every run, so whatever still differs is not a timing. A
reading is matched by its line, its thread and its position among that line's readings.

One run varies the clock instead, to show what depends on it. It moves the date by more than a year and adds delays
between readings. Other *gauges*, such as the memory in use, are treated like clocks.
"""

import collections
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from samebits.recorder.ancestry import Ancestry
from samebits.recorder.journal import Journal
from samebits.recorder.settings import ClockMode
from samebits.recorder.sites import Owner, owners

_WHAT = "readings of the clock"
_SHIFT = 400 * 86400 + 3661.123457  # changes the year, month, weekday, hour, minute, second and fraction
_DELAY = 61.37  # long enough to change a duration however it is rounded
_DELAYS_PER_LINE = 2
_SHORT_DELAY = 1.37  # for later readings, and for libraries, whose timeouts a long delay would trip
_SHORT_DELAYS_PER_LIBRARY_LINE = 16
_MOST_READINGS = 200_000  # of one line
_LONGEST_LOG = 10_000
_RECENT = 8
_SLACK_SECONDS = 300
# These modules stamp or measure times. The rest of the standard library only waits, and needs the real clock.
_STAMPING = frozenset({"logging", "timeit", "datetime", "_pydatetime", "gzip", "zipfile", "tarfile"})

_real_time = time.time
_steady = time.monotonic
_dump, _load = pickle.dump, pickle.load

Line = tuple[str, str, int, int]  # the gauge, the file and line that reads it, and the thread


class Clock:
    def __init__(self, journal: Journal, ancestry: Ancestry) -> None:
        self._journal, self._ancestry, self._mode = journal, ancestry, journal.settings.clock
        self._delays = {True: 0.0, False: 0.0}  # by whether the reading is the user's own
        self._latest: dict[str, tuple[Any, float]] = {}  # by clock: its last replayed reading, and when that was given
        self.own_readings = 0  # by the user's own code
        self._recent: collections.deque[float] = collections.deque(maxlen=_RECENT)  # readings, in seconds
        self._begin()
        ancestry.on_change.append(self._begin)
        ancestry.before_message.append(self._save)
        journal.on_finish.append(self._save)

    def _begin(self) -> None:
        self._counts: collections.Counter[Line] = collections.Counter()
        self._log: list[tuple[Line, Any]] = []
        self._recorded: dict[Line, Iterator[Any]] | None = None

    def _file(self) -> str:
        return f"{self._journal.settings.readings}/{self._ancestry.key:x}"

    def _save(self) -> None:
        log, self._log = self._log, []
        if log:
            file = os.open(self._file(), os.O_CREAT | os.O_WRONLY | os.O_APPEND, 0o600)
            with open(file, "wb") as stream:
                _dump(log, stream)

    def _replayed(self, line: Line) -> Any:
        if self._recorded is None:
            readings = collections.defaultdict(list)
            if os.path.exists(self._file()):
                with open(os.open(self._file(), os.O_RDONLY), "rb") as stream:
                    while stream.peek(1):
                        for where, value in _load(stream):
                            readings[where].append(value)
            self._recorded = {where: iter(values) for where, values in readings.items()}
        return next(self._recorded.get(line, iter(())), None)

    def read(self, gauge: str, real: Callable[[], Any], per_second: int = 0, for_libraries: bool = True) -> Any:
        """Returns the reading that the program gets. `per_second` is a clock's units in a second, and 0 for gauges."""
        value = real()
        frame = _reader()
        owner = owners[frame.f_code.co_filename] if frame else Owner.HIDDEN
        if frame is None or (owner is Owner.LIBRARY and not for_libraries) or self._journal.context.probing:
            return value
        if owner is Owner.JUPYTER:
            return value
        if owner is Owner.STANDARD_LIBRARY and frame.f_globals.get("__name__") not in _STAMPING:
            return value
        with self._journal.guard(_WHAT):
            return self._give(gauge, value, per_second, frame, owner)
        return value

    def _give(self, gauge: str, value: Any, per_second: int, frame: FrameType, owner: Owner) -> Any:
        journal, own = self._journal, owner is Owner.USER
        line = gauge, frame.f_code.co_filename, frame.f_lineno, journal.context.strand
        count = self._counts[line] = self._counts[line] + 1
        stamps = owner is Owner.STANDARD_LIBRARY and frame.f_globals.get("__name__") != "timeit"
        # Report a line's first reading, unless muted: a compiler that times itself is no reason to vary the clock.
        if count == 1 and not stamps and not journal.context.muted and (site := journal.sites.here(gauge)).in_program:
            journal.trace.emit("clock_read", site=site)
        self.own_readings += own

        if self._mode is ClockMode.RECORD and count <= _MOST_READINGS:
            self._log.append((line, value))
            if len(self._log) > _LONGEST_LOG:
                self._save()
        elif self._mode is ClockMode.REPLAY:
            value = self._replay(line, value, per_second)
        elif self._mode in (ClockMode.SHIFT, ClockMode.VARY) and per_second:
            if self._mode is ClockMode.VARY and (own or stamps or count <= _SHORT_DELAYS_PER_LIBRARY_LINE):
                self._delays[own] += _DELAY if own and count <= _DELAYS_PER_LINE else _SHORT_DELAY
            value += type(value)((_SHIFT + self._delays[own]) * per_second)
        elif self._mode is ClockMode.VARY and own:
            value = _raised(value, count)
        if per_second and not stamps:
            self._recent.append(value / per_second)
        return value

    def _replay(self, line: Line, real: Any, per_second: int) -> Any:
        gauge, recorded = line[0], self._replayed(line)
        if recorded is not None:
            self._latest[gauge] = recorded, _steady()
            return recorded
        if not per_second or gauge not in self._latest:
            return real
        # The baseline made no such reading. Time runs on from the last replayed one, so that a deadline still arrives.
        value, given_at = self._latest[gauge]
        return value + type(value)((_steady() - given_at) * per_second)

    def explains(self, seed: object) -> bool:
        """Whether the seed looks derived from the current time or a recent reading of it."""
        if isinstance(seed, list | tuple):
            return any(map(self.explains, seed))
        if not isinstance(seed, int | float) or not 10_000 < seed < 2**64:
            return False
        now = any(abs(seed / unit - _real_time()) < _SLACK_SECONDS for unit in (1, 1e3, 1e6, 1e9))
        return now or any(_is_form_of(seconds, seed) for seconds in list(self._recent))


def _raised(reading: Any, count: int) -> Any:
    """Raises a gauge's reading more each time, so that it and its differences change however they are rounded."""
    if isinstance(reading, tuple):
        return getattr(type(reading), "_make", type(reading))([_raised(part, count) for part in reading])
    return reading * (count + 1) + count * (1 << 30 if isinstance(reading, int) else _SHORT_DELAY)


def _reader() -> FrameType | None:
    """The frame that reads the clock, skipping the recorder's own."""
    frame: FrameType | None = sys._getframe(2)
    while frame and owners[frame.f_code.co_filename] is Owner.HIDDEN:
        frame = frame.f_back
    return frame


def _is_form_of(seconds: float, seed: float) -> bool:
    """Whether the seed is the reading in a usual unit, truncated in a usual way, perhaps plus a worker's number."""
    if seed == seconds or abs(seed - seconds % 1 * 1e6) <= 1:
        return True
    for unit in (1, 10**3, 10**6, 10**9):
        whole, slack = int(seconds * unit), 1024 if unit == 10**9 else 0  # a float is too coarse for nanoseconds
        moduli = (2**64, 2**32, 2**32 - 1, 2**31, 2**31 - 1, 10**9)
        if any((int(seed) - whole + slack) % modulus < 2 * slack + 256 for modulus in moduli):
            return True
        if not slack and any(seed == whole % 10**digits for digits in range(5, 9)):
            return True
    return False
