"""Writes the nodes of the data flow, for one stretch of steps at a time."""

import collections
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from samebits.adapters.torch import tensors
from samebits.adapters.torch.dataflow.memory import Memories, Memory, geometry, is_plain, is_whole
from samebits.adapters.torch.dataflow.splices import Spliced, Splices
from samebits.adapters.torch.dataflow.summary import summarize
from samebits.recorder.core import Recorder
from samebits.recorder.native import MASK, FlowPhase, FlowRole, Value, combine
from samebits.recorder.sites import Frame, Site

WHAT = "the data flow"
_MOST_NODES = 60_000  # of one step
_LARGE_BYTES = 1 << 22


class Node:
    def __init__(self, site: Site, identity: int, role: FlowRole, phase: FlowPhase) -> None:
        self.site, self.identity, self.role, self.phase = site, identity, role, phase
        self.inputs: list[dict[str, Any]] = []
        self.outputs: list[Value] = []
        self.fields: dict[str, Any] = {}


class Graph:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._splices = Splices(recorder.settings)
        self._memories = Memories()
        self._ordinals: collections.Counter[int] = collections.Counter()
        self._nodes_in_step = 0
        self._since = -1
        self._busy = False
        self.is_open = True
        self.phase = FlowPhase.FORWARD  # the phase of ops outside a backward pass
        self.backward_line: Frame | None = None  # the user's line that started the latest backward pass
        self.hidden = False  # while set, ops update the precise values but make no nodes
        self.trainable: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # by id
        self.on_open: list[Callable[[], None]] = []
        recorder.steps.on_step.append(self._on_step)
        recorder.on_fork.append(self._memories.clear)
        recorder.on_finish.append(self.close)

    def follows(self) -> bool:
        """Whether this thread's ops are recorded now. Other threads and workers get their work in no fixed order."""
        recorder = self._recorder
        if not self.is_open or self._busy or recorder.context.muted:
            return False
        ours = threading.current_thread() is threading.main_thread() or torch._C._current_graph_task_id() != -1
        return ours and recorder.trace.worker < 0 and not recorder.trace.pooled

    @contextmanager
    def working(self) -> Iterator[None]:
        """Hides our own work on tensors from the program and from autograd."""
        was_busy, self._busy = self._busy, True
        try:
            with self._recorder.guard(WHAT), tensors.unobserved(), torch._C._AutoDispatchBelowADInplaceOrView():
                yield
        finally:
            self._busy = was_busy

    def memory(self, tensor: Any) -> Memory:
        return self._memories.of(tensor, self._recorder.step)

    def node(self, site: Site, role: FlowRole, phase: FlowPhase | None = None) -> Node:
        recorder = self._recorder
        self._ordinals[site.key] += 1
        identity = combine(recorder.ancestry.key, recorder.step & MASK, site.key, self._ordinals[site.key])
        return Node(site, identity, role, self.phase if phase is None else phase)

    def emit(self, node: Node) -> None:
        self._nodes_in_step += 1
        self._recorder.trace.emit(
            "flow",
            site=node.site,
            identity=node.identity,
            since=self._since,
            role=node.role,
            phase=node.phase,
            inputs=node.inputs,
            outputs=node.outputs,
            **node.fields,
        )

    def source(self, tensor: Any, site: Site, role: FlowRole) -> int:
        """Emits a node for a value that no op of this stretch made, and returns its identity."""
        node = self.node(site, role)
        if not is_plain(tensor):
            node.outputs.append(tensors.value(tensor))
        else:
            memory = self.memory(tensor)
            node.outputs.append(tensors.value(tensor if is_whole(tensor) else memory.whole()))
            if tensor.numel() == 1:
                node.fields["label"] = repr(tensor.item())
            self.wrote(node, tensor, 0)
            memory.from_host = role is FlowRole.DATA
            memory.made_in -= role is FlowRole.CARRIED
        self.emit(node)
        return node.identity

    def read(self, node: Node, tensor: Any) -> Spliced | None:
        """Adds an input to the node. Returns the other run's value if it is to be spliced in."""
        if not is_plain(tensor):
            producer = self.source(tensor, self._unseen(node.site), FlowRole.CARRIED)
            node.inputs.append({"value": tensors.value(tensor), "producer": producer})
            return None
        memory, view = self._known(tensor, node), geometry(tensor)
        precise = memory.precise(tensor)
        if view not in memory.summaries or (memory.from_host and tensor.nbytes < _LARGE_BYTES):
            memory.summaries[view] = summarize(tensor, precise)
        kept = None if node.role is FlowRole.PARAMETER else precise
        spliced = self._splices.exchange(node.identity, len(node.inputs), tensor, kept)
        node.inputs.append(
            {
                **memory.summaries[view],
                "producer": memory.parts.get(view, memory.producer),
                "output": 0 if view in memory.parts else memory.output,
                "view": view,
                "views": memory.views.get(view, ()),
                "differentiable": tensor.requires_grad,
                "detached_at": memory.detached_at or 0,
                "spliced": spliced is not None,
            }
        )
        return spliced

    def keeps_rest(self, node: Node, tensor: Any) -> None:
        """Adds the old contents of the tensor's storage as an input, for a node that overwrites only a part of it."""
        memory = self._known(tensor, node)
        node.inputs.append({"producer": memory.producer, "output": memory.output, "view": geometry(tensor)})

    def overwrite(self, tensor: Any, spliced: Spliced) -> None:
        tensor.copy_(spliced.own)
        self.memory(tensor).take(tensor, spliced.precise)

    def wrote(self, node: Node, tensor: Any, output: int) -> None:
        memory = self.memory(tensor)
        memory.producer, memory.output, memory.written_in = node.identity, output, self._recorder.step
        memory.marked = memory.from_host = False
        memory.parts.clear()

    def mark(self, site: Site, role: FlowRole, held: list[Any], passed_on: int = 0, **fields: Any) -> None:
        """Emits a landmark that reads `held`. It becomes the producer of the first `passed_on` of those tensors."""
        node = self.node(site, role)
        node.fields = fields
        for index, tensor in enumerate(held):
            if (spliced := self.read(node, tensor)) and 0 not in tensor.stride():
                self.overwrite(tensor, spliced)
            if index < passed_on and is_plain(tensor):
                memory = self.memory(tensor)
                if is_whole(tensor):
                    self.wrote(node, tensor, index)
                    memory.marked = True
                else:
                    memory.parts[geometry(tensor)] = node.identity
                if role is FlowRole.PARAMETER:
                    memory.take(tensor, None)
        self.emit(node)

    def close_if_full(self) -> None:
        """Ends the stretch if this step has too many nodes.

        A rank in training goes on: it repeats each all-reduce in float64, and all ranks must make the same calls.
        """
        shared = self._recorder.step >= 0 and torch.distributed.is_available() and torch.distributed.is_initialized()
        if self._nodes_in_step > _MOST_NODES and not shared:
            self._recorder.gap("the rest of a long step", f"its data flow has more than {_MOST_NODES} ops")
            self.close()

    def close(self) -> None:
        if self.follows():
            with self.working():
                site = self._recorder.sites.at("state", ())
                for memory in list(self._memories.values()):
                    if memory.made_in < memory.written_in and not memory.marked and memory.storage() is not None:
                        self.mark(site, FlowRole.STATE, [memory.whole()])
        self.is_open = False
        self._memories.clear()

    def _known(self, tensor: Any, reader: Node) -> Memory:
        memory = self.memory(tensor)
        if not memory.producer:
            fresh = self._since < 0 or reader.role is FlowRole.BATCH
            self.source(tensor, self._unseen(reader.site), FlowRole.DATA if fresh else FlowRole.CARRIED)
        return memory

    def _unseen(self, reader: Site) -> Site:
        return self._recorder.sites.at("data", reader.frames)

    def _on_step(self) -> None:
        self._ordinals.clear()
        self._nodes_in_step = 0
        if self._recorder.step not in self._recorder.settings.flow_steps:
            self.close()
        elif not self.is_open:
            self.is_open, self._since = True, self._recorder.step
            for callback in self.on_open:
                callback()
