"""Recognises draws that read a key again within one call only because a transformation runs the code again."""

import collections
import threading
import weakref
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax

from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.sites import Site
from samebits.recorder.staging import Call, Staged


class Setting(NamedTuple):
    """The transformations inside which a draw is traced."""

    gradient: Site | None = None
    choice: Site | None = None  # the outermost cond or switch
    while_loop: Site | None = None
    functions: tuple[Staged, ...] = ()  # the enclosing functions, whose traces JAX may reuse


class Reading(NamedTuple):
    site: Site
    setting: Setting
    has_lanes: bool


class _Thread(threading.local):
    def __init__(self) -> None:
        self.setting = Setting()
        self.outermost: Staged | None = None  # the outermost function of the latest call


_thread = _Thread()
# For each outermost function and each function inside it: the gradients under which the inner one is called.
_gradients: MutableMapping[Staged, MutableMapping[Staged, set[Site | None]]] = weakref.WeakKeyDictionary()


def setting() -> Setting:
    return _thread.setting


@contextmanager
def inside(part: str, site: Site) -> Iterator[None]:
    outer = _thread.setting
    outermost: dict[str, Any] = {part: getattr(outer, part) or site}
    _thread.setting = outer._replace(**outermost)
    try:
        yield
    finally:
        _thread.setting = outer


def begin_call(outermost: Staged) -> None:
    _thread.outermost = outermost


@contextmanager
def calling(staged: Staged) -> Iterator[None]:
    """Notes the gradient under which a function is called. A reused trace knows only that of its first call."""
    outer = _thread.setting
    if _thread.outermost:
        inner = _gradients.setdefault(_thread.outermost, weakref.WeakKeyDictionary())
        inner.setdefault(staged, set()).add(outer.gradient)
    _thread.setting = outer._replace(functions=(*outer.functions, staged))
    try:
        yield
    finally:
        _thread.setting = outer


def _passes(setting: Setting) -> int:
    known = _gradients.get(_thread.outermost, {}) if _thread.outermost else {}
    return max((len(known.get(function, ())) for function in setting.functions), default=1)


def follow_control_flow(recorder: Recorder) -> None:
    def follow(name: str, part: str) -> None:
        def run(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            with inside(part, recorder.sites.here(name)):
                return original(*args, **kwargs)

        wrap(jax.lax, name, run)

    follow("cond", "choice")
    follow("switch", "choice")
    follow("while_loop", "while_loop")


def _excuses(first: Reading, again: Reading, earlier: int) -> bool:
    """Whether reading the key again is harmless. `earlier` counts its previous readings at the same site."""
    one, other = first.setting, again.setting
    if earlier:
        # Under vmap, a lane that has left a while_loop keeps running with its last key, and its results are dropped. A
        # reused trace may also run once for each gradient that it is called under.
        return (again.has_lanes and other.while_loop is not None) or earlier < _passes(other)
    if one.choice and one.choice is other.choice:
        return again.has_lanes  # under vmap all the branches run, and each lane keeps one
    # The same loss is computed for its value and for its gradient, or for two gradients.
    return one.gradient is not other.gradient and (first.site.op, first.site.line) == (again.site.op, again.site.line)


class Repeats:
    def __init__(self) -> None:
        self._call: Call | None = None
        self._first: dict[int, Reading] = {}
        self._counts: collections.Counter[tuple[Site, int]] = collections.Counter()

    def harmless(self, call: Call, reading: Reading, streams: list[int]) -> set[int]:
        """Returns the streams that this call has read before, in one of the harmless ways."""
        if call is not self._call:
            self._call, self._first, self._counts = call, {}, collections.Counter()
        known = [stream for stream in streams if stream in self._first]
        found = {
            stream for stream in known if _excuses(self._first[stream], reading, self._counts[reading.site, stream])
        }
        for stream in streams:
            self._first.setdefault(stream, reading)
        self._counts.update((reading.site, stream) for stream in streams)
        return found
