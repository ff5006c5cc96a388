"""Finds the stateful draws that the iterations of a tf.while_loop can make in any order.

Those draws get no tap, since a tap would order the iterations and so change the results.
"""

import threading
from collections.abc import Callable
from typing import Any

from tensorflow.python.ops import while_v2

from samebits.adapters.tensorflow.graphs import Graphs
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import SiteRole
from samebits.recorder.sites import Site

# An op with a side effect makes each iteration wait for the one before.
_EFFECTS = ("Assign", "ResourceApply", "ResourceScatter", "ResourceSparseApply", "Rng", "Iterator", "Print", "Assert")
_CALLBACKS = ("PyFunc", "EagerPyFunc")
_DEFAULT_PARALLEL_ITERATIONS = 10


def _waits_for_loop(op: Any) -> bool:
    """Whether the op needs floats that the previous iteration computed, as in sampling a sequence."""
    captured = {tensor.ref() for tensor in op.graph.internal_captures}
    seen, todo = {op}, list(op.inputs)
    while todo:
        tensor = todo.pop()
        if tensor.op.type == "Placeholder" and tensor.dtype.is_floating and tensor.ref() not in captured:
            return True
        if tensor.op not in seen and tensor.op.type not in ("Shape", "Size"):
            seen.add(tensor.op)
            todo += tensor.op.inputs
    return False


class _Loop:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.ordered = False
        self.draws: list[tuple[Any, Callable[[Site | None], None]]] = []


class _Open(threading.local):
    def __init__(self) -> None:
        self.loops: list[_Loop] = []


class Loops:
    def __init__(self, recorder: Recorder, graphs: Graphs) -> None:
        self._recorder, self._graphs = recorder, graphs
        self._open = _Open()

    def install(self) -> None:
        wrap(while_v2, "while_loop", self._trace)
        self._graphs.on_complete.append(self._completed)

    def note(self, op: Any, untapped: Callable[[Site | None], None]) -> None:
        """Notes a traced draw. If it gets no tap, `untapped` is called with the loop in which it races, or None."""
        if self._open.loops and not _waits_for_loop(op):
            self._open.loops[-1].draws.append((op.graph, untapped))

    def _completed(self, graph: Any) -> None:
        if not self._open.loops:
            return
        loop = self._open.loops[-1]
        if any(op.type.startswith(_EFFECTS + _CALLBACKS) for op in graph.get_operations()):
            for around in self._open.loops:
                around.ordered = True
        if loop.ordered:
            loop.draws = [draw for draw in loop.draws if draw[0] is not graph]
        self._graphs.current().must_stay_unordered = not loop.ordered and bool(loop.draws)

    def _trace(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("parallel_iterations", _DEFAULT_PARALLEL_ITERATIONS) == 1:
            return original(*args, **kwargs)
        loop = _Loop(self._recorder.sites.here("parallel loop").with_role(SiteRole.PARALLEL_LOOP))
        self._open.loops.append(loop)
        try:
            result = original(*args, **kwargs)
        finally:
            self._open.loops.pop()
        for _, untapped in loop.draws if not self._graphs.is_sealed() else ():
            with self._graphs.quiet(), self._recorder.guard("draws in tf.while_loop"):
                untapped(None if loop.ordered else loop.site)
        return result
