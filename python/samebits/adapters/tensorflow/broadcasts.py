"""Finds suspect broadcasts, and follows their results from op to op until a tape differentiates them.

An op *crosses* the batch axis if it combines shapes like (N, 1) and (N,). It *erases* that axis if it multiplies
per-example weights by a loss that is already reduced to a scalar.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.framework import auto_control_deps

from samebits.adapters.tensorflow import releases, tensors
from samebits.adapters.tensorflow.graphs import Graphs, Op
from samebits.recorder import crossings
from samebits.recorder.core import Recorder
from samebits.recorder.sites import Site
from samebits.recorder.staging import Staged, Staging

_WHAT = "broadcasts in TensorFlow"
_ELEMENTWISE = frozenset({"Add", "AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "SquaredDifference", "Xlogy"})
_VIEWS = frozenset({"ExpandDims", "Reshape", "StridedSlice", "Squeeze", "Transpose", "Identity", "Cast"})
_REDUCTIONS = frozenset({"Sum", "Mean", "Max", "Min", "Prod"})
_READS = frozenset({"ReadVariableOp", "ResourceGather"})
_WITHOUT_GRADIENT = frozenset({"Shape", "Size", "Rank", "StopGradient", "ZerosLike", "OnesLike"})


class _Crossing:
    """One suspect broadcast. It is recorded once its shapes are known and it has reached a loss, in either order."""

    def __init__(self, site: Site, operands: list["_Lineage"]) -> None:
        self.site, self.operands = site, operands
        self.shapes: list[tuple[int, ...]] = []
        self.loss: Site | None = None
        self.erases = False  # one operand is a scalar for the whole batch
        self.rejoins_batch = False


class _Lineage(NamedTuple):
    trainable: bool = False
    parameter: bool = False
    widened: bool = False
    source: object = None  # the same for views of one tensor
    crossings: frozenset[_Crossing] = frozenset()
    per_example: bool = False  # computed by the model from data, and still has the batch axis
    reduced_from: int | None = None  # the size of the batch that was reduced away; -1 if the graph leaves it open


_UNKNOWN = _Lineage()


def _leading_size(tensor: Any) -> int:
    return (tensor.shape.rank and tensor.shape[0]) or -1


class Broadcasts:
    def __init__(self, recorder: Recorder, staging: Staging, graphs: Graphs) -> None:
        self._recorder, self._staging, self._graphs = recorder, staging, graphs
        self._installed = False
        self._argument = _UNKNOWN  # the lineage of the arguments of the function that is being traced
        self._returned: list[_Crossing] = []
        self._returned_by: dict[Staged, frozenset[_Crossing]] = {}
        self._recorded: set[Site] = set()

    def install(self) -> None:
        self._installed = True
        self._graphs.on_op.append(self._seen)
        scope = auto_control_deps.AutomaticControlDependencies
        self._recorder.observe(scope, "mark_as_return", _WHAT, self._returning)

    def _of(self, tensor: Any) -> _Lineage:
        known: _Lineage | None = getattr(tensor, "_samebits", None)
        return known or (
            self._argument if releases.is_symbolic(tensor) and tensor.op.type == "Placeholder" else _UNKNOWN
        )

    def _source(self, tensor: Any) -> object:
        return self._of(tensor).source or getattr(tensor, "_id", None)

    def _seen(self, op: Op) -> None:
        if op.type in _WITHOUT_GRADIENT or op.type == "Placeholder":
            return
        operands, output = [self._of(tensor) for tensor in op.inputs], op.outputs[0]
        found = frozenset().union(*[operand.crossings for operand in operands])
        lineage = _Lineage(any(operand.trainable for operand in operands), crossings=found)
        if lineage.trainable:
            lineage = self._follow_batch(op, operands, lineage)
        if op.type in _READS:
            lineage = _Lineage(True, op.type == "ReadVariableOp")
        elif op.type in _VIEWS:
            grown = (output.shape.rank or 0) > (op.inputs[0].shape.rank or 0)
            widened = grown or (operands[0].widened and output.shape.rank == op.inputs[0].shape.rank)
            lineage = operands[0]._replace(widened=widened, source=self._source(op.inputs[0]))
        elif op.type in _ELEMENTWISE:
            found |= self._cross(op) | self._erase(op, operands)
            lineage = lineage._replace(widened=any(one.widened for one in operands), crossings=found)
        if lineage != _UNKNOWN:
            for tensor in op.outputs:
                tensor._samebits = lineage

    def _follow_batch(self, op: Op, operands: list[_Lineage], lineage: _Lineage) -> _Lineage:
        batched = [one for one in operands if one.per_example]
        if op.type in _REDUCTIONS and operands[0].per_example and op.outputs[0].shape.rank == 0:
            return lineage._replace(reduced_from=_leading_size(op.inputs[0]))
        for crossing in lineage.crossings:
            crossing.rejoins_batch |= any(crossing not in one.crossings for one in batched)
        reduced = [one.reduced_from for one in operands if one.reduced_from is not None]
        if reduced and not batched:
            return lineage._replace(reduced_from=reduced[0])
        data = (tensor.shape.rank for tensor, one in zip(op.inputs, operands, strict=True) if not one.trainable)
        return lineage._replace(per_example=bool(batched) or (op.type not in _REDUCTIONS and any(data)))

    def _erase(self, op: Op, operands: list[_Lineage]) -> set[_Crossing]:
        for first, second in ((0, 1), (1, 0)) if op.type == "Mul" else ():
            size, weights = operands[first].reduced_from, op.inputs[second]
            if size is None or op.inputs[first].shape.rank != 0 or operands[second].trainable:
                continue
            if weights.shape.rank and _leading_size(weights) == size != 1:
                crossing = _Crossing(crossings.weighting_site(self._recorder), [])
                crossing.erases, crossing.shapes = True, [tensors.open_shape(weights)]
                return {crossing}
        return set()

    def _cross(self, op: Op) -> set[_Crossing]:
        shapes = [tensor.shape for tensor in op.inputs]
        if any(shape.rank is None for shape in shapes) or not crossings.may_cross(*map(tuple, shapes)):
            return set()
        operands = [self._of(tensor)._replace(source=self._source(tensor)) for tensor in op.inputs]
        site = self._recorder.sites.here(op.type)
        if site in self._recorded or any(operand.parameter for operand in operands):
            return set()
        crossing = _Crossing(site, operands)

        def measured(*sizes: Any) -> None:
            crossing.shapes = [tuple(map(int, shape)) for shape in sizes]
            self._staging.report(0, lambda _: self._record(crossing))

        if all(shape.is_fully_defined() for shape in shapes):
            crossing.shapes = [tuple(shape) for shape in shapes]
        else:
            self._graphs.tap(lambda: [tf.shape(tensor) for tensor in op.inputs], measured)
        return {crossing}

    def _record(self, crossing: _Crossing) -> None:
        if crossing.loss and crossing.shapes and crossing.site not in self._recorded:
            self._recorded.add(crossing.site)
            if crossing.erases:
                shape, rejoins = crossing.shapes[0], crossing.rejoins_batch
                crossings.record_erasure(self._recorder, crossing.site, crossing.loss, shape, rejoins_batch=rejoins)
                return
            operands = [
                crossings.Operand(shape, operand.trainable, operand.widened)
                for shape, operand in zip(crossing.shapes, crossing.operands, strict=True)
            ]
            left, right = crossing.operands
            crossings.record(self._recorder, crossing.site, crossing.loss, operands, left.source == right.source)

    def differentiated(self, target: object) -> None:
        for tensor in tensors.leaves(target):
            for crossing in self._of(tensor).crossings:
                crossing.loss = self._recorder.sites.here("gradient")
                self._record(crossing)

    def _returning(self, _: object, scope: object, tensor: Any) -> None:
        self._returned += self._of(tensor).crossings

    @contextmanager
    def across(self, staged: Staged, arguments: object, results: list[Any]) -> Iterator[None]:
        """Carries lineage from a graph call's arguments to its results. The caller appends those to `results`."""
        if not self._installed:
            yield
            return
        outer = self._argument, self._returned
        given = [self._of(tensor) for tensor in tensors.leaves(arguments)]
        self._argument, self._returned = _Lineage(any(one.trainable for one in given)), []
        try:
            yield
        finally:
            returned, (self._argument, self._returned) = self._returned, outer
        if returned:
            self._returned_by[staged] = frozenset(returned)
        found = self._returned_by.get(staged, frozenset()).union(*[one.crossings for one in given])
        for tensor in tensors.leaves(results):
            if tensors.is_plain(tensor):
                tensor._samebits = _Lineage(True, crossings=found)
