"""Records an op that has no kernel on its device, from the error that ends the program. Nothing else shows it."""

import re
from typing import Any, NamedTuple

import tensorflow as tf

from samebits.adapters.tensorflow import variables
from samebits.adapters.tensorflow.graphs import Graphs
from samebits.adapters.tensorflow.variables import Variables
from samebits.recorder import sites
from samebits.recorder.core import Recorder
from samebits.recorder.sites import Site

# These messages come from colocation_graph.cc and eager/context.cc in TensorFlow's core/common_runtime.
_DEVICE = re.compile(r"(?:_device_name_=|device specification )'[^']*/device:(\w+):(\d+)'")
_GROUP = re.compile(r"^(\w+): ((?:[A-Z_]+ ?)*)$", re.MULTILINE)
_MEMBER = re.compile(r"^ +(\S+) \((\w+)\)", re.MULTILINE)
_ONE_NODE = re.compile(r"Cannot assign a device for operation (\S+?):? ")
_EAGER_OP = re.compile(r"Could not satisfy device specification.*\[Op:(\w+)\]", re.DOTALL)
_MOST_NODES = 200_000


class _Node(NamedTuple):
    site: Site
    dtype: str
    handle: int  # the id of the handle of the variable that it takes, or 0


class Placement:
    def __init__(self, recorder: Recorder, graphs: Graphs, known: Variables) -> None:
        self._recorder, self._graphs, self._variables = recorder, graphs, known
        self._nodes: dict[str, _Node] = {}  # by name; a later graph wins, as the likeliest to fail

    def install(self) -> None:
        self._graphs.on_node.append(self._seen)
        self._recorder.on_crash.append(self._crashed)

    def _seen(self, op: Any, handles: list[int]) -> None:
        if self._recorder.details["device"] == "cpu":
            return
        if len(self._nodes) == _MOST_NODES:
            self._nodes.clear()
        dtype = next((tensor.dtype.name for tensor in (*op.inputs, *op.outputs) if tensor.dtype != tf.resource), "")
        self._nodes[op.name] = _Node(self._recorder.sites.here(op.type), dtype, handles[0] if handles else 0)

    def _node(self, name: str) -> _Node | None:
        """Looks a node up by name. In an inlined function, the name has its callers' names in front."""
        parts = name.split("/")
        return next(filter(None, (self._nodes.get("/".join(parts[skipped:])) for skipped in range(len(parts)))), None)

    def _crashed(self, error: BaseException) -> None:
        text = str(error)
        device = _DEVICE.search(text)
        if not isinstance(error, tf.errors.OpError) or not device:
            return
        lacking = {op for op, kinds in _GROUP.findall(text) if device[1] not in kinds.split()}
        members = [(self._node(name), op) for name, op in _MEMBER.findall(text)]
        stuck = next((node for node, op in members if node and op in lacking), None)
        if not stuck and lacking and (named := _ONE_NODE.search(text)):
            stuck = self._node(named[1])
        if not stuck and (eager := _EAGER_OP.search(text)):
            stuck = _Node(self._recorder.sites.at(eager[1], sites.raised_at(error)), "", 0)
        if not stuck:
            return
        fields: dict[str, Any] = {"device": f"{device[1]}:{device[2]}", "dtype": stuck.dtype}
        handles = [node.handle for node in (stuck, *(node for node, _ in members)) if node]
        pinned = {id(variable.handle): variable for variable in self._variables.alive()}
        if (variable := next((pinned[handle] for handle in handles if handle in pinned), None)) is not None:
            fields |= {"variable": variables.name_of(variable), "pinned_at": self._variables.made_at(variable)}
        self._recorder.trace.emit("placement", site=stuck.site, **fields)
