"""The data flow of a few steps, for `diff`: what each op read, from which op, and what that is in higher precision.

audit/changes/flow_graph.h says what it is used for. Nothing here changes the program's results, except a splice.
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
        # Now, so that its hook on an optimizer's step runs before the one that counts the step.
        Landmarks(recorder, self._graph, settings).install()

    def begin_update(self, parameters: list[Any]) -> None:
        """The precise values need the optimizer's ops, which the trace leaves out."""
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
