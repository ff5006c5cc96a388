"""Gives identities to the draws that a library makes for one of the user's lines, alike with and without `jit`.

Compiled draws arrive tap by tap, and eager ones in the order in which they run. So within a call they are numbered in
the order of their keys.
"""

import collections

from samebits.recorder.core import Recorder
from samebits.recorder.sites import Site
from samebits.recorder.staging import Call, Place


class Identities:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._expected: dict[Place, list[int]] = collections.defaultdict(list)
        self._call: Call | None = None
        self._issued: dict[tuple[Place, int], list[int]] = {}

    def expect(self, place: Place, streams: list[int]) -> None:
        """Announces keys before the call's draws are recorded. Any thread may call this."""
        self._expected[place] += streams

    def take(self, call: Call, place: Place, site: Site, stream: int) -> int:
        if call is not self._call:
            self._call, self._issued = call, collections.defaultdict(list)
        for expected in sorted(self._expected.pop(place, ())):
            self._issued[place, expected].append(self._recorder.identity(site))
        issued = self._issued[place, stream]
        return issued.pop() if issued else self._recorder.identity(site)
