"""Routes the functions that read the time or the memory in use through the recorder's clock."""

import datetime
import functools
import os
import sys
import time
from types import ModuleType
from typing import Any

from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, force_attribute, wrap

_WHAT = "readings of the clock"
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time")
_CALENDARS = ("localtime", "gmtime", "ctime")  # without an argument they read the clock
# By module: its classes ("" for the module itself) and their functions.
_GAUGES: dict[str, dict[str, tuple[str, ...]]] = {
    "resource": {"": ("getrusage",)},
    "tracemalloc": {"": ("get_traced_memory",)},
    "psutil": {"": ("virtual_memory", "cpu_percent"), "Process": ("memory_info", "memory_percent", "cpu_percent")},
}

_time = time.time


def install(recorder: Recorder) -> None:
    clock = recorder.clock

    def read(gauge: str, per_second: int, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        # Libraries get the real monotonic clock, since they compare it with that of asyncio and threading.
        return clock.read(gauge, lambda: original(*args, **kwargs), per_second, not gauge.startswith("monotonic"))

    def now() -> float:
        seconds: float = clock.read("time", _time, 1)
        return seconds

    for name in _CLOCKS:
        wrap(time, name, functools.partial(read, name, 1))
        wrap(time, name + "_ns", functools.partial(read, name + "_ns", 10**9))
    wrap(os, "times", functools.partial(read, "times", 0))

    localtime = time.localtime
    for name in _CALENDARS:
        wrap(time, name, lambda original, seconds=None: original(now() if seconds is None else seconds))
    wrap(time, "strftime", lambda original, form, *moment: original(form, *(moment or [localtime(now())])))
    wrap(time, "asctime", lambda original, *moment: original(*(moment or [localtime(now())])))

    def date_now(cls: type[datetime.datetime], tz: datetime.tzinfo | None = None) -> datetime.datetime:
        return cls.fromtimestamp(now(), tz)

    def date_in_utc(cls: type[datetime.datetime]) -> datetime.datetime:
        return cls.fromtimestamp(now(), datetime.timezone.utc).replace(tzinfo=None)

    for name, method in (("now", date_now), ("utcnow", date_in_utc)):
        method.__name__ = method.__qualname__ = name  # by which pickle finds it
        force_attribute(datetime.datetime, name, classmethod(method))
    if sys.version_info >= (3, 14):  # earlier releases call time.time
        force_attribute(datetime.date, "today", classmethod(lambda cls: cls.fromtimestamp(now())))

    def read_gauge(gauge: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        real = original(*args, **kwargs)
        if not hasattr(real, "_make"):
            return clock.read(gauge, lambda: real)
        # Stored as a plain tuple: a rerun loads all readings at once, perhaps before it can import this library.
        return real._make(clock.read(gauge, lambda: tuple(real)))

    def follow(owners: dict[str, tuple[str, ...]], module: ModuleType) -> None:
        for owner, names in owners.items():
            for name in names:
                wrap(getattr(module, owner) if owner else module, name, functools.partial(read_gauge, name))

    for module, owners in _GAUGES.items():
        recorder.after_import(module, _WHAT, functools.partial(follow, owners))
