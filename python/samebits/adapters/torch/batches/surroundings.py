"""Follows the program's ops between calls of its models, for a short while.

A model that runs without gradients need not be evaluating: it may make targets for training, or only update its
statistics. So a probe's reports wait until it is known whether the output of the program's own call is read, and
whether it reaches a loss. The same ops are kept as expressions for `glue`.
"""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from samebits.adapters.torch.batches import glue
from samebits.adapters.torch.batches.measure import Fields, Report
from samebits.adapters.torch.batches.padding import Padding
from samebits.adapters.torch.batches.sandbox import Mode, schema_of, written_by
from samebits.adapters.torch.batches.snapshot import tensors_in
from samebits.adapters.torch.schemas import Schema
from samebits.adapters.torch.tensors import has_memory, unobserved
from samebits.recorder.core import Recorder
from samebits.recorder.native import OpClass, OutputUse

WHAT = "batch dependence"
_EXPRESSED_OPS = 128  # kept as expressions after a probed call, or at the start of a no_grad block
_FOLLOWED_OPS = 1_000
_FOLLOWED_OPS_FOR_A_CHANGE = 30_000
_BACKWARD_PASSES = 4


def _has_storage(tensor: Any) -> bool:
    return has_memory(tensor) and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)


class Probed:
    """A probed call whose reports are held back until the use of its outputs is known."""

    def __init__(self, fields: Fields, reports: list[Report], outputs: list[Any]) -> None:
        self.fields, self.reports = fields, reports
        self.count = len(outputs)
        self.storages = [weakref.ref(tensor.untyped_storage()) for tensor in outputs if _has_storage(tensor)]
        self.read: set[int] = set()
        self.losses = {index for index, tensor in enumerate(outputs) if not tensor.dim()}
        self.first = next((index for index, tensor in enumerate(outputs) if tensor.dim()), None)
        self.trained = False
        self.ops = self.backward_passes = 0
        # By id: the outputs on which `glue` looks for a softmax over rows, and for pooling over padding.
        self.scores: dict[int, Any] = {}
        self.sequences: dict[int, tuple[Any, Padding]] = {}

    def is_settled(self) -> bool:
        limit = _FOLLOWED_OPS_FOR_A_CHANGE if any(report.persists for report in self.reports) else _FOLLOWED_OPS
        return self.trained or self.ops > limit or self.backward_passes >= _BACKWARD_PASSES

    def use_of(self, output: int | None, cut_short: bool) -> OutputUse:
        if self.trained:
            return OutputUse.TRAINED
        read = output in self.read if output is not None and output < self.count else bool(self.read)
        read = read or (output == self.first and bool(self.read & self.losses))  # the loss read it
        # A program that collects outputs may read them only after the last batch, when we no longer follow it.
        gathered = cut_short and not self.read and not self.backward_passes and any(one() for one in self.storages)
        return OutputUse.READ if read or gathered or not self.count else OutputUse.UNREAD


Marks = frozenset[tuple[Probed, int]]  # the outputs that a value comes from


class Surroundings:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._mode = Mode(self._dispatch)
        self.active = False
        self._waiting: list[Probed] = []
        self._marks: weakref.WeakKeyDictionary[Any, Marks] = weakref.WeakKeyDictionary()  # by storage
        self._operands: dict[int, glue.Operand] = {}  # by id
        self._ops_to_express = 0
        self._changed: tuple[Any, Fields] | None = None  # the latest value that `glue` reported, and its report

    def _switch(self, on: bool) -> None:
        """Adds or removes our dispatch mode. It lies at the bottom, so that others can be pushed and popped."""
        if on != self.active:
            count = torch._C._len_torch_dispatch_stack()
            modes = [torch._C._pop_torch_dispatch_stack(None) for _ in range(count)]
            for mode in reversed([other for other in modes if other is not self._mode] + [self._mode] * on):
                torch._C._push_on_torch_dispatch_stack(mode)
            self.active = on

    def update(self, finished: bool = False) -> None:
        """Emits the reports that are settled, and stops following if none is left. Never call it inside an op."""
        for probed in [one for one in self._waiting if finished or one.is_settled()]:
            self._waiting.remove(probed)
            for report in probed.reports:
                use = probed.use_of(report.output, not finished)
                self._recorder.trace.emit("batch_probe", **{**probed.fields, **report.fields, "use": use})
        if finished or self._ops_to_express <= 0:
            self.stop_expressing()
        if not self._waiting:
            self._marks.clear()
        self._switch(bool(self._waiting) or self._ops_to_express > 0)

    def forget(self) -> None:
        self._waiting.clear()
        self.update(finished=True)

    def start_expressing(self) -> None:
        self._ops_to_express = _EXPRESSED_OPS
        self.update()

    def stop_expressing(self) -> None:
        self._ops_to_express, self._changed = 0, None
        self._drop_expressions()

    def _drop_expressions(self) -> None:
        self._operands.clear()
        for probed in self._waiting:
            probed.scores, probed.sequences = {}, {}

    def operand_of(self, tensor: Any) -> glue.Operand:
        return self._operands.get(id(tensor)) or glue.Operand(tensor)

    def follow(self, probed: Probed, outputs: list[Any]) -> None:
        self._waiting.append(probed)
        self._operands.clear()
        for index, tensor in enumerate(outputs):
            self._mark([tensor], frozenset({(probed, index)}))
        self.start_expressing()

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Stops following ops during a model's call, a backward pass or compiled code."""
        self._switch(False)
        try:
            yield
        finally:
            with self._recorder.guard(WHAT):
                self.update()

    def _marks_of(self, tensors: list[Any]) -> Marks:
        if not self._marks:
            return frozenset()
        return frozenset().union(*(self._marks.get(one.untyped_storage(), ()) for one in tensors if _has_storage(one)))

    def _mark(self, tensors: list[Any], marks: Marks) -> None:
        for tensor in filter(_has_storage, tensors) if marks else ():
            storage = tensor.untyped_storage()
            self._marks[storage] = marks | self._marks.get(storage, frozenset())

    def computed(self, inputs: object, results: object) -> None:
        """Notes that `inputs` were read, and passes their marks on to `results`."""
        if not self._waiting:
            return
        marks = self._marks_of(tensors_in(inputs))
        for probed, output in marks:
            probed.read.add(output)
        self._mark(tensors_in(results), marks)
        for probed in self._waiting:
            probed.ops += 1

    def differentiated(self, losses: object) -> None:
        for probed, _ in self._marks_of(tensors_in(losses)):
            probed.trained = True
        for probed in self._waiting:
            probed.backward_passes += 1
        self.stop_expressing()

    def _dispatch(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = op(*args, **kwargs)
        if not self._waiting and self._ops_to_express <= 0:  # a mode cannot remove itself during an op
            return result
        with self._recorder.guard(WHAT):
            if isinstance(op, torch._ops.OpOverload):
                schema = schema_of(op)
                if not schema.ignored or schema.name == "_local_scalar_dense" or _converts(schema):
                    self.computed((args, kwargs), (result, written_by(schema, args, kwargs)))
                if self._ops_to_express > 0:
                    self._ops_to_express -= 1
                    self._express(schema, args, kwargs, result)
        return result

    def _express(self, schema: Schema, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        operands = tensors_in(args)
        if not all(map(has_memory, operands)):
            return
        if schema.written:  # an in-place op may have masked an output, so the expressions no longer hold
            self._drop_expressions()
        made = glue.express(schema, args, kwargs, result, self._recorder.sites.here(schema.name), self.operand_of)
        self._note_pooling(schema, operands)
        for value in made:
            if not any(value.tensor is tensor for tensor in operands):
                self._operands[id(value.tensor)] = value
        if made and len(made[0].leaves) == 1:
            with unobserved():
                self._probe(made[0], *made[0].leaves)

    def _probe(self, value: glue.Operand, leaf: int) -> None:
        for probed in self._waiting:
            change = glue.probe_softmax(value, probed.scores[leaf]) if leaf in probed.scores else None
            if not change and leaf in probed.sequences:
                change = glue.probe_pooling(value, *probed.sequences[leaf])
            if change:
                probed.scores.pop(leaf, None)
                probed.sequences.pop(leaf, None)
                probed.reports.append(Report(change, persists=True))
                self._changed = value.tensor, change

    def _note_pooling(self, schema: Schema, operands: list[Any]) -> None:
        """Notes a softmax over rows whose result is used as weights: that pools the elements of a single sample."""
        if self._changed and self._changed[1]["op_class"] is OpClass.SOFTMAX and len(operands) > 1:
            weights, change = self._changed
            if schema.name in ("mul", "mm", "bmm", "matmul", "einsum"):
                change["one_sample"] |= any(one.untyped_storage() is weights.untyped_storage() for one in operands)


def _converts(schema: Schema) -> bool:
    """Whether the op may copy although its schema calls it a view. In inference mode these reach us undecomposed."""
    return schema.name in ("to", "reshape", "contiguous", "flatten", "type_as")
