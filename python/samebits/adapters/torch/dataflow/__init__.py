"""Records the data flow of a few steps for `diff`: which op read what from which, with its value in float64.

`diff` must tell whether two versions of a program compute different things or only round differently. So every op
becomes a *node* of a graph, and runs a second time on float64 shadows of its inputs, the *precise values*. Their
distance from the program's own values is that run's rounding error. audit/changes/flow_graph.h compares two graphs.

- A *stretch* is a run of consecutive recorded steps. Other steps record no data flow.
- A *landmark* is a node that both versions have however they are written: a batch, a loss, a gradient, a parameter, an
  update, or a value that the program reads. Precise values start afresh at each parameter's landmark.
- A *splice* gives an op the other version's saved input in place of its own. That cancels a cause that is already
  known, so that the next one shows.

Nothing here changes the program's results, except a splice.
"""

from typing import Any

import torch

from samebits.adapters.torch.dataflow.graph import Graph
from samebits.adapters.torch.dataflow.landmarks import Landmarks
from samebits.adapters.torch.dataflow.operations import Operations
from samebits.adapters.torch.lineage import Lineage
from samebits.adapters.torch.ops import OpRecorder
from samebits.adapters.torch.optimizer_settings import OptimizerSettings
from samebits.recorder.core import Recorder
from samebits.recorder.native import Value
from samebits.recorder.sites import Site


class FlowingOps(OpRecorder):
    def __init__(self, recorder: Recorder, lineage: Lineage, settings: OptimizerSettings) -> None:
        super().__init__(recorder, lineage)
        self._graph = Graph(recorder)
        self._operations = Operations(recorder, self._graph)
        self._in_update = False
        self._dispatch = self._follow
        # Installed now, so that its hook on an optimizer's step runs before the hook that counts the step.
        Landmarks(recorder, self._graph, settings).install()

    def begin_update(self, parameters: list[Any]) -> None:
        """Keeps the dispatch mode on during the update: the trace omits its ops, but the precise values need them."""
        super().begin_update(parameters)
        if self._graph.is_open and self._thread.update is not None:
            self._in_update = True
            self._enter()

    def end_update(self, site: Site, written: list[Value]) -> None:
        if self._in_update:
            self._in_update = False
            self._leave()
        super().end_update(site, written)

    def _follow(self, mode: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not self._graph.is_open or not isinstance(op, torch._ops.OpOverload) or not self._graph.follows():
            return self._dispatcher.dispatch(mode, op, types, args, kwargs)

        def run(args: Any, kwargs: Any) -> Any:
            return op(*args, **kwargs) if self._in_update else self._dispatcher.dispatch(mode, op, types, args, kwargs)

        return self._operations.run(op, args, kwargs or {}, run)
