"""Follows draws and broadcasts through the forward pass, to learn which of them reach a loss.

This is taint tracking. A *mark* is one bit, which stands for the site of a draw or a suspect broadcast. Each storage
has an integer of marks, and an op's results get the marks of its inputs.
"""

import threading
from typing import Any

from samebits.adapters.torch.tensors import has_memory, storage_of
from samebits.recorder.core import Recorder
from samebits.recorder.sites import Site

FROM_MODEL = 1  # the mark of everything computed from a parameter


class _Draws(threading.local):
    # The marks and the stream address of the running op's draw. The op recorder takes them from here.
    latest: tuple[int, int] | None = None


class Lineage:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.marks: dict[int, int] = {}  # by storage
        self.drawn = _Draws()
        self._bits: dict[Site, int] = {}
        self._broadcasts: dict[Site, dict[str, Any]] = {}
        self.broadcast_marks = 0  # marks of the broadcasts that have not reached a loss yet
        self._in_a_loss = FROM_MODEL
        self.evaluated = FROM_MODEL

    def mark_of(self, site: Site) -> int:
        return self._bits.get(site) or self._bits.setdefault(site, 2 << len(self._bits))

    def mark_broadcast(self, site: Site, fields: dict[str, Any]) -> int:
        self._broadcasts.setdefault(site, fields)
        self.broadcast_marks |= self.mark_of(site) & ~self._in_a_loss
        return self.mark_of(site)

    def broadcasts_among(self, marks: int) -> list[dict[str, Any]]:
        return [self._broadcasts[site] for site in self._sites(marks & self.broadcast_marks)]

    def marks_of(self, tensor: Any) -> int:
        return self.marks.get(storage_of(tensor), 0) if self.marks and has_memory(tensor) else 0

    def reached_loss(self, marks: int) -> None:
        fresh, self._in_a_loss = marks & ~self._in_a_loss, self._in_a_loss | marks
        self.broadcast_marks &= ~fresh
        for site in self._sites(fresh):
            if site in self._broadcasts:
                loss = self._recorder.sites.here("backward")
                self._recorder.trace.emit("broadcast", site=site, loss=loss, **self._broadcasts[site])
            else:
                self._recorder.trace.emit("influence", site=site, loss=True)

    def reached_gradients(self, parameters: list[Any]) -> None:
        """Counts marks on gradients as reaching a loss: noise added to a gradient trains the model too."""
        if self.marks and (2 << len(self._bits)) - 1 != self._in_a_loss:
            for parameter in parameters:
                if parameter.grad is not None:
                    self.reached_loss(self.marks_of(parameter.grad))

    def reached_evaluation(self, marks: int) -> None:
        fresh, self.evaluated = marks & ~self.evaluated & ~self._in_a_loss, self.evaluated | marks
        for site in self._sites(fresh):
            if site not in self._broadcasts:
                self._recorder.trace.emit("influence", site=site, loss=False)

    def _sites(self, marks: int) -> list[Site]:
        return [site for site, bit in list(self._bits.items()) if marks & bit] if marks else []
