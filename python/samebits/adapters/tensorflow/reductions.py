"""Digests of the ops that add many floats, which are those whose bits can depend on threads and devices."""

import functools
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from samebits.adapters.tensorflow import tensors
from samebits.adapters.tensorflow.graphs import Graphs, Op
from samebits.recorder import values
from samebits.recorder.core import Recorder
from samebits.recorder.native import Value
from samebits.recorder.staging import Call, Place, Staging

_PRODUCTS = ("MatMul", "BatchMatMul", "Conv2D", "Conv3D", "DepthwiseConv", "Einsum", "SparseTensorDenseMatMul", "Prod")
_SUMS = ("Sum", "Mean", "Cumsum", "ScatterNd", "TensorScatterAdd", "FusedBatchNorm", "BiasAddGrad", "CTCLoss")
# The graph optimizer fuses these into the op before them, unless something else reads what lies between.
_FUSED = frozenset({"BiasAdd", "Add", "AddV2", "Mul", "Sub", "RealDiv", "Erf", "Erfc", "Squeeze", "Cast"})
_FUSED |= {"Relu", "Relu6", "Elu", "LeakyRelu", "Tanh", "Sigmoid", "Softplus", "FusedBatchNormV3", "BatchToSpaceND"}
_READS_ONLY_SHAPE = ("Shape", "ShapeN", "Size", "Rank")


@functools.cache
def _reduces(op_type: str) -> bool:
    return op_type.startswith(_PRODUCTS + _SUMS) or "Segment" in op_type or op_type.endswith("CrossEntropyWithLogits")


class _Traced(NamedTuple):
    place: Place
    order: int
    inputs: list[int]  # positions among the graph's fingerprints
    output: int
    value: Value


def _fused_group(op: Any) -> tuple[list[Any], Any]:
    """The inputs and the result of an op together with what may be fused into it."""
    inputs, output = list(op.inputs), op.outputs[0]
    while True:
        readers = [reader for reader in output.consumers() if reader.type not in _READS_ONLY_SHAPE]
        if len(readers) != 1 or readers[0].type not in _FUSED:
            return [tensor for tensor in inputs if tensors.is_plain(tensor)], output
        inputs += [tensor for tensor in readers[0].inputs if tensor is not output]
        output = readers[0].outputs[0]


class Reductions:
    def __init__(self, recorder: Recorder, staging: Staging, graphs: Graphs) -> None:
        self._recorder, self._staging, self._graphs = recorder, staging, graphs

    def install(self) -> None:
        self._graphs.on_op.append(self._seen)
        self._graphs.on_complete.append(self._tap)

    def _seen(self, op: Op) -> None:
        if not _reduces(op.type) or not op.outputs[0].dtype.is_floating:
            return
        recorder, staging = self._recorder, self._staging
        if op.traced:
            self._graphs.current().reductions.append((op.outputs[0].op, staging.place(op.type), next(staging.order)))
        elif not staging.thread.call and (site := recorder.sites.here(op.type)).in_program:
            inputs = [values.digest(tensor) for tensor in op.inputs]
            recorder.trace.op(site, recorder.identity(site), inputs, values.value_of(op.outputs[0]))

    def _tap(self, _: Any) -> None:
        """Only graphs that take a gradient: the others may be exported, and show at their boundary."""
        graph = self._graphs.current()
        if not graph.trains or not graph.reductions:
            return
        positions: dict[Any, int] = {}
        traced = []
        for op, place, order in graph.reductions:
            inputs, output = _fused_group(op)
            *before, after = [positions.setdefault(tensor.ref(), len(positions)) for tensor in (*inputs, output)]
            shape = tuple(output.shape) if output.shape.is_fully_defined() else ()
            traced.append(_Traced(place, order, before, after, Value(0, output.dtype.name, shape)))

        def fingerprints() -> list[Any]:
            return [tf.stack([tf.fingerprint(tf.expand_dims(tensor.deref(), 0)) for tensor in positions])]

        def report(prints: Any) -> None:
            digests = np.frombuffer(prints.tobytes(), np.uint64).tolist()
            for one in traced:
                self._staging.report(one.order, functools.partial(self._record, one, digests))

        self._graphs.tap(fingerprints, report)

    def _record(self, op: _Traced, digests: list[int], call: Call) -> None:
        recorder = self._recorder
        site, output = self._staging.site(op.place, call), op.value._replace(digest=digests[op.output])
        recorder.trace.op(site, recorder.identity(site), [digests[position] for position in op.inputs], output)
        call.seen.append(output.digest)
