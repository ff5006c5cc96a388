"""Draws of one call that read a key again, and yet are no second use of it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax

from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.sites import Site
from samebits.recorder.staging import Call


class Setting(NamedTuple):
    """What a draw is traced inside of."""

    gradient: Site | None = None
    choice: Site | None = None  # the outermost cond or switch
    while_loop: Site | None = None


class Reading(NamedTuple):
    site: Site
    setting: Setting
    has_lanes: bool


class _Thread(threading.local):
    def __init__(self) -> None:
        self.setting = Setting()


_thread = _Thread()


def setting() -> Setting:
    return _thread.setting


@contextmanager
def inside(part: str, site: Site) -> Iterator[None]:
    outer = _thread.setting
    _thread.setting = outer._replace(**{part: getattr(outer, part) or site})
    try:
        yield
    finally:
        _thread.setting = outer


def follow_control_flow(recorder: Recorder) -> None:
    def follow(name: str, part: str) -> None:
        def run(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            with inside(part, recorder.sites.here(name)):
                return original(*args, **kwargs)

        wrap(jax.lax, name, run)

    follow("cond", "choice")
    follow("switch", "choice")
    follow("while_loop", "while_loop")


def _excuses(first: Reading, again: Reading) -> bool:
    one, other = first.setting, again.setting
    if first.site is again.site:
        # Under vmap a lane that has left a while_loop runs on with its last key, and its results are dropped.
        return again.has_lanes and other.while_loop is not None
    if one.choice and one.choice is other.choice:
        return again.has_lanes  # under vmap all the branches run, and each lane keeps one
    # One loss is computed for its value and for its gradient, or for two gradients.
    return one.gradient is not other.gradient and (first.site.op, first.site.line) == (again.site.op, again.site.line)


class Repeats:
    def __init__(self) -> None:
        self._call: Call | None = None
        self._first: dict[int, Reading] = {}

    def harmless(self, call: Call, reading: Reading, streams: list[int]) -> set[int]:
        """Those of the streams that were read before in this call, in one of the harmless ways."""
        if call is not self._call:
            self._call, self._first = call, {}
        found = {stream for stream in streams if stream in self._first and _excuses(self._first[stream], reading)}
        for stream in streams:
            self._first.setdefault(stream, reading)
        return found
