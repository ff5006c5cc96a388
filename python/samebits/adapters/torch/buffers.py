"""Tensors that the user allocates empty and then fills piece by piece."""

from samebits.recorder.core import Recorder
from samebits.recorder.native import OpKind, Value, combine
from samebits.recorder.sites import Site

_LATEST_PIECES = 8


class Buffer:
    """Records each read of the buffer as an op whose inputs are the pieces written so far.

    If two runs wrote the same pieces and read different values, they read uninitialized memory.
    """

    def __init__(self, site: Site, size: int) -> None:
        self.site, self.size = site, size
        self._latest: list[int] = []
        self._all = 0

    def write(self, digest: int) -> None:
        self._latest = [*self._latest[1 - _LATEST_PIECES :], digest]
        self._all = combine(self._all, digest)

    def read(self, recorder: Recorder, value: Value) -> None:
        if self._latest:
            identity = recorder.identity(self.site)
            recorder.trace.op(self.site, identity, self._latest, value, OpKind.ALLOCATION, host_inputs=self._all)
