"""Records the digests of ops.

In eager code each op is recorded. In a graph a tap would keep ops from being fused, and so could change the results.
There, only ops that add many floats are tapped, and the ops between two of them are recorded as one.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from samebits.adapters.tensorflow import tensors
from samebits.adapters.tensorflow.graphs import Graphs, Op
from samebits.adapters.tensorflow.releases import record
from samebits.adapters.tensorflow.training import Training
from samebits.recorder import values
from samebits.recorder.core import Recorder
from samebits.recorder.native import Value
from samebits.recorder.staging import Call, Place, Staging

_PRODUCTS = ("MatMul", "BatchMatMul", "Conv2D", "Conv3D", "DepthwiseConv", "Einsum", "SparseTensorDenseMatMul", "Prod")
_SUMS = ("Sum", "Mean", "Cumsum", "ScatterNd", "TensorScatterAdd", "FusedBatchNorm", "BiasAddGrad", "CTCLoss")
# The graph optimizer fuses these into the op before them, unless something else reads the tensor between the two.
_FUSED = frozenset({"BiasAdd", "Add", "AddV2", "Mul", "Sub", "RealDiv", "Erf", "Erfc", "Squeeze", "Cast"})
_FUSED |= {"Relu", "Relu6", "Elu", "LeakyRelu", "Tanh", "Sigmoid", "Softplus", "FusedBatchNormV3", "BatchToSpaceND"}
_READS_ONLY_SHAPE = ("Shape", "ShapeN", "Size", "Rank")


@functools.cache
def _reduces(op_type: str) -> bool:
    return op_type.startswith(_PRODUCTS + _SUMS) or "Segment" in op_type or op_type.endswith("CrossEntropyWithLogits")


@functools.cache
def _is_pure(op_type: str) -> bool:
    """Whether the op's result depends only on its inputs. Random ops are excluded: they have their own events."""
    definition = op_def_registry.get(op_type)
    calls = definition is None or any(attribute.type.endswith(("func", "func)")) for attribute in definition.attr)
    return not calls and not definition.is_stateful and bool(definition.input_arg) and "Random" not in op_type


def _digest(tensor: Any) -> int:
    """Caches the digest on the tensor, since eager tensors never change and most are read several times."""
    if not tensors.is_plain(tensor):
        return values.digest(tensor)
    if not hasattr(tensor, "_samebits_digest"):
        tensor._samebits_digest = values.digest(tensor)
    digest: int = tensor._samebits_digest
    return digest


class _Traced(NamedTuple):
    place: Place
    order: int
    inputs: list[int]  # positions among the graph's fingerprints
    output: int
    value: Value


def _fused_group(op: Any) -> tuple[list[Any], Any]:
    """The inputs and the result of the group that is made of this op and the ops that may be fused into it."""
    inputs, output = list(op.inputs), op.outputs[0]
    while True:
        readers = [reader for reader in output.consumers() if reader.type not in _READS_ONLY_SHAPE]
        if len(readers) != 1 or readers[0].type not in _FUSED:
            return [tensor for tensor in inputs if tensors.is_plain(tensor)], output
        inputs += [tensor for tensor in readers[0].inputs if tensor is not output]
        output = readers[0].outputs[0]


def _sources(tensor: Any, tapped: set[Any]) -> list[Any]:
    """The nearest tensors before this one that are tapped, or come from a variable, a draw or outside the graph."""
    found, seen, todo = [], set(), list(tensor.op.inputs)
    while todo:
        earlier = todo.pop()
        if earlier.ref() in seen or earlier.op.type in ("Const", *_READS_ONLY_SHAPE):
            continue
        seen.add(earlier.ref())
        if earlier.ref() in tapped or not _is_pure(earlier.op.type):
            found.append(earlier)
        else:
            todo += earlier.op.inputs
    return found


class Ops:
    def __init__(self, recorder: Recorder, staging: Staging, graphs: Graphs, training: Training) -> None:
        self._recorder, self._staging, self._graphs, self._training = recorder, staging, graphs, training

    def install(self) -> None:
        self._graphs.on_op.append(self._seen)
        self._graphs.on_complete.append(self._tap)

    def _seen(self, op: Op) -> None:
        output = op.outputs[0]
        if not output.dtype.is_floating or not (_reduces(op.type) or _is_pure(op.type)):
            return
        recorder, staging = self._recorder, self._staging
        if op.traced:
            self._graphs.current().ops[output.op] = staging.place(op.type), next(staging.order)
        elif staging.thread.call or not (
            _reduces(op.type) or self._training.differentiating or record.could_possibly_record()
        ):
            return
        elif (site := recorder.sites.here(op.type)).in_program:
            inputs, value = [_digest(tensor) for tensor in op.inputs], values.value_of(output)
            output._samebits_digest = value.digest
            recorder.trace.op(site, recorder.identity(site), inputs, value)

    def _groups(self, ops: dict[Any, Any]) -> dict[Any, tuple[list[Any], Any]]:
        """The inputs and the result of each group of ops, keyed by the op under whose name it is recorded."""
        groups = {op: _fused_group(op) for op in ops if _reduces(op.type)}
        results = {output.ref() for _, output in groups.values()}
        operands = {tensor.ref(): tensor for inputs, _ in groups.values() for tensor in inputs}
        tapped = results | set(operands)
        for tensor in operands.values():
            if tensor.ref() not in results and tensor.op in ops and tensor.op not in groups:
                sources = _sources(tensor, tapped)
                if sources and all(map(tensors.is_plain, sources)):
                    groups[tensor.op] = sources, tensor
        return groups

    def _tap(self, _: Any) -> None:
        """Taps a graph that takes a gradient. Other graphs may be exported, and are compared at their boundary."""
        graph = self._graphs.current()
        self._recorder.gap(
            "some ops inside tf.function",
            "the ops between two sums or products are compared as a group, "
            "and a graph that takes no gradient only by its inputs and outputs",
        )
        groups = self._groups(graph.ops) if graph.trains else {}
        if not groups:
            return
        positions: dict[Any, int] = {}
        traced = []
        for op, (inputs, output) in groups.items():
            *before, after = [positions.setdefault(tensor.ref(), len(positions)) for tensor in (*inputs, output)]
            shape = tuple(output.shape) if output.shape.is_fully_defined() else ()
            traced.append(_Traced(*graph.ops[op], before, after, Value(0, output.dtype.name, shape)))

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
