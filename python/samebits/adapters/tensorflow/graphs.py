"""Shows every TensorFlow op to the other parts of the adapter, and puts taps into graphs.

An op callback sees each op once: when it runs, in eager code, or when it is traced into a graph. A graph then runs many
times without Python. To see its values we add a *tap*: a tf.numpy_function op that passes tensors to the recorder at
each execution.

Taps must not change results. One could keep two ops from being fused, or put the iterations of a parallel loop in
order. So taps are only queued during tracing, and are added when the graph is complete and both risks are known.

A graph is *sealed* if it cannot call into Python, because it is for XLA, a SavedModel or TensorFlow Lite. It gets no
taps. The recorder's own ops run inside `quiet`, which hides them from the callback.
"""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import auto_control_deps, func_graph, op_callbacks
from tensorflow.python.ops import control_flow_util, script_ops
from tensorflow.python.saved_model import save_context

from samebits.adapters.tensorflow.releases import function_context
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.staging import Place, Staging

_WHAT = "some of TensorFlow's ops and draws"


class Op(NamedTuple):
    type: str
    inputs: Sequence[Any]
    attributes: Sequence[Any]  # names and values, alternating
    outputs: Sequence[Any]
    traced: bool
    pinned: bool = False  # it had no seed, so an op with a pinned seed ran in its place

    def attribute(self, name: str) -> Any:
        if self.traced:
            return self.outputs[0].op.get_attr(name)
        return dict(zip(self.attributes[::2], self.attributes[1::2], strict=True)).get(name)


def failed_at(error: BaseException, op_name: str) -> bool:
    """Whether the error came from running the graph's op of that name."""
    return bool(re.search(r"\{\{node (\S*/)?" + re.escape(op_name) + r"\}\}", str(error)))


def _captured(placeholder: Any, graph: object, /, tensor: Any, *args: Any, **kwargs: Any) -> None:
    if tensor.dtype == tf.resource and placeholder is not tensor:
        placeholder._samebits_handle = getattr(tensor, "_samebits_handle", id(tensor))


class Graph:
    """Our notes on a graph that is being traced, and the taps that wait to be added to it."""

    def __init__(self) -> None:
        self.taps: list[Callable[[], None]] = []
        self.must_stay_unordered = False
        self.trains = False
        self.ops: dict[Any, tuple[Place, int]] = {}  # each op's place and its order in the program


class _Thread(threading.local):
    def __init__(self) -> None:
        self.busy = False
        self.sealed = 0  # above 0 while the graph that is being traced can hold no tap


class Graphs:
    def __init__(self, recorder: Recorder, staging: Staging) -> None:
        self._recorder, self._staging = recorder, staging
        self._thread = _Thread()
        self.on_op: list[Callable[[Op], None]] = []
        # Called for each op that is added to a function's graph, with the ids of the variable handles among its inputs.
        self.on_node: list[Callable[[Any, list[int]], None]] = []
        self.on_complete: list[Callable[[Any], None]] = []

    def install(self) -> None:
        recorder = self._recorder
        self._listen()
        recorder.on_thread_start.append(self._listen)
        wrap(script_ops.EagerFunc, "__call__", self._call_back)
        wrap(auto_control_deps.AutomaticControlDependencies, "__exit__", self._complete)
        recorder.observe(func_graph.FuncGraph, "_create_op_internal", _WHAT, self._added)
        recorder.observe(func_graph.FuncGraph, "capture", _WHAT, _captured)
        recorder.observe(tf.compat.v1.Session, "run", _WHAT, self._ran_session)

    def follow_sealing(self) -> None:
        wrap(function_context, "make_function_context", self._trace_context)
        self._recorder.after_import("tensorflow.lite.python.lite", "TensorFlow Lite", self._seal_converters)

    def _added(self, op: Any, /, *args: Any, **kwargs: Any) -> None:
        if not self._thread.busy:
            handles = [handle for tensor in op.inputs if (handle := getattr(tensor, "_samebits_handle", 0))]
            for callback in self.on_node:
                callback(op, handles)

    def _ran_session(self, *args: Any, **kwargs: Any) -> None:
        self._recorder.gap("TensorFlow 1 sessions", "their draws, ops and variables are not recorded")

    def _seal_converters(self, lite: Any) -> None:
        def convert(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            with self.sealed():
                return original(*args, **kwargs)

        wrap(lite.TFLiteKerasModelConverterV2, "convert", convert)

    def _listen(self) -> None:
        if self._seen not in context.context().op_callbacks:
            op_callbacks.add_op_callback(self._seen)

    def _call_back(self, original: Function, /, *args: Any) -> Any:
        self._listen()  # tf.py_function runs on one of TensorFlow's own threads
        return original(*args)

    def _seen(
        self, op_type: Any, inputs: Any, attributes: Any, outputs: Any, op_name: Any = None, graph: Any = None
    ) -> None:
        if not self._thread.busy and outputs:
            name = op_type.decode() if isinstance(op_type, bytes) else op_type
            self.show(Op(name, inputs, attributes or (), outputs, graph is not None))

    def show(self, op: Op) -> None:
        if not self._thread.busy:
            with self.quiet(), self._recorder.guard(_WHAT):
                for callback in self.on_op:
                    callback(op)

    @contextmanager
    def quiet(self) -> Iterator[None]:
        """Hides the ops inside, which are the recorder's own, from the callbacks."""
        outer, self._thread.busy = self._thread.busy, True
        try:
            yield
        finally:
            self._thread.busy = outer

    @contextmanager
    def sealed(self, sealed: bool = True) -> Iterator[None]:
        self._thread.sealed += sealed
        try:
            yield
        finally:
            self._thread.sealed -= sealed

    def is_sealed(self) -> bool:
        return bool(
            self._thread.sealed
            or save_context.in_save_context()
            or control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph())
        )

    def _trace_context(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Gives a sealed trace its own cache key, so that XLA or a converter does not reuse a trace that has taps."""
        made = original(*args, **kwargs)
        if not self._thread.sealed or tf.executing_eagerly():
            return made
        return made._replace(context=made.context._replace(xla_context_id=made.context.xla_context_id or -1))

    def current(self) -> Graph:
        graph = tf.compat.v1.get_default_graph()
        if not hasattr(graph, "_samebits"):
            graph._samebits = Graph()
        found: Graph = graph._samebits
        return found

    def tap(self, tensors: Sequence[Any] | Callable[[], Sequence[Any]], report: Callable[..., None]) -> None:
        """Queues a tap: each execution of the current graph will call `report` with the tensors' values."""

        def call(*arrays: Any) -> None:
            with self._recorder.guard(_WHAT):
                report(*arrays)

        def add() -> None:
            tf.numpy_function(call, list(tensors() if callable(tensors) else tensors), [], name="samebits")

        self.current().taps.append(add)

    def _complete(self, original: Function, scope: Any, error: object, *args: Any) -> Any:
        if error is None and not tf.executing_eagerly():
            with self.quiet(), self._recorder.guard(_WHAT):
                graph, sealed = self.current(), self.is_sealed()
                for callback in () if sealed else self.on_complete:
                    callback(tf.compat.v1.get_default_graph())
                taps, graph.taps = graph.taps, []
                for add in () if sealed or graph.must_stay_unordered else taps:
                    add()
        return original(scope, error, *args)
