"""Gives handles to the draws of traced functions, so that a replay can perturb them.

A traced draw runs many times, on the framework's threads and in any order, so its executions cannot be counted. Each is
named by its place in the traced function, by what it reads and by the outermost call that is running. Executions that
agree in all three, such as the lanes of a vmap or the iterations of a scan, share a handle and are perturbed together.
"""

import collections
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from samebits.recorder.core import Recorder
from samebits.recorder.native import combine
from samebits.recorder.sites import Site

# A handle's low bits name the execution, and its high bits the place. So a replay knows during tracing which places it
# can leave unchanged.
_EXECUTION_BITS = 40


class Slot(NamedTuple):
    """A draw as it was traced."""

    place: int
    ordinal: int
    by_call: bool  # false if executions do not belong to calls, as in a dataset that runs ahead of them


class _Thread(threading.local):
    def __init__(self) -> None:
        self.call: Site | None = None
        self.counts: collections.Counter[object] = collections.Counter()


class Handles:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._listed = recorder.generators.perturbation.handles
        self._listed_places = {handle >> _EXECUTION_BITS for handle in self._listed}
        self._thread = _Thread()
        self._open: set[int] = set()
        self._latest_call = 0
        self._calls_overlap = False

    @contextmanager
    def call(self, site: Site) -> Iterator[None]:
        """Encloses an outermost call, until everything that it started has run."""
        thread = self._thread
        number = self._latest_call = self._recorder.ancestry.next(site.key)
        self._open.add(number)
        self._calls_overlap |= len(self._open) > 1
        thread.call, thread.counts = site, collections.Counter()
        try:
            yield
        finally:
            thread.call = None
            self._open.discard(number)

    def slot(self, site: Site, computation: object = None) -> Slot:
        """The slot of a draw that is being traced.

        If one call computes a loss twice, each `computation` numbers its draws separately, so the two share handles.
        """
        thread = self._thread
        if thread.call is None:
            return Slot(_place(site.key), self._recorder.generators.handle(site), by_call=True)
        line = self._recorder.sites.at(site.op, (site.line,) if site.line else ()).key
        thread.counts[line, computation] += 1
        return Slot(_place(combine(line, thread.call.key)), thread.counts[line, computation], by_call=True)

    def slot_apart(self, site: Site) -> Slot:
        """The slot of a draw that runs outside any call. Its executions that read the same key share a handle."""
        return Slot(_place(site.key), site.key, by_call=False)

    def may_perturb(self, slot: Slot) -> bool:
        return slot.place in self._listed_places

    def current_call(self) -> int | None:
        """The running call's number, for any thread. None once two threads have made calls at the same time."""
        return None if self._calls_overlap else self._latest_call

    def handle(self, slot: Slot, read: int, call: int | None) -> int:
        if slot.by_call and call is None:
            return 0
        execution = combine(self._recorder.ancestry.key, slot.ordinal, read, call if call and slot.by_call else 0)
        return slot.place << _EXECUTION_BITS | execution % (1 << _EXECUTION_BITS)

    def salt(self, slot: Slot, read: int) -> int:
        """For a draw that is running: 0 to keep its values, or else an odd 31-bit number to mix into its key."""
        handle = self.handle(slot, read, self._latest_call)
        return handle % 2**31 | 1 if handle in self._listed else 0


def _place(key: int) -> int:
    return key >> _EXECUTION_BITS or 1
