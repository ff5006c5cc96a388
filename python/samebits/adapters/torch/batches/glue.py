"""Probes the code around a model for three faults.

They are a batch that is normalised by its own statistic on its way in, a softmax over an output's rows, and pooling
over an output's padding.

That code cannot be called again, so its ops are kept as expression trees, which are evaluated on other rows. Nothing
else is probed, because most such code mixes rows on purpose, as every metric does.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map

from samebits.adapters.torch.batches.first_op import class_of
from samebits.adapters.torch.batches.measure import Fields, persists, sizes_of_change, twin_type
from samebits.adapters.torch.batches.padding import Padding
from samebits.adapters.torch.batches.snapshot import is_tensor, tensors_in
from samebits.adapters.torch.schemas import Schema
from samebits.recorder.native import OpClass, Variation
from samebits.recorder.sites import Site

_FOLLOWED = (OpClass.ELEMENTWISE, OpClass.REDUCTION, OpClass.SOFTMAX)
_MOST_OPS = 12  # in one expression
_END = 2**62


class Expression(NamedTuple):
    schema: Schema
    args: Any  # with an Operand for each tensor
    kwargs: dict[str, Any]
    result: int  # the index among the op's results
    site: Site
    kind: OpClass
    operands: list["Operand"]


class Operand:
    """A tensor, and how it was made if that is known."""

    def __init__(self, tensor: Any, made: Expression | None = None) -> None:
        self.tensor, self.made = tensor, made
        operands = made.operands if made else []
        self.ops: int = bool(made) + sum(operand.ops for operand in operands)
        self.leaves: dict[int, Any] = (
            {key: leaf for operand in operands for key, leaf in operand.leaves.items()}
            if made
            else {id(tensor): tensor}
        )

    def evaluate(self, leaf: Any, value: Any, dtype: Any) -> Any:
        if self.made is None:
            tensor = value if self.tensor is leaf else self.tensor
            return tensor.to(dtype) if dtype and tensor.is_floating_point() else tensor
        args = tree_map(
            lambda part: part.evaluate(leaf, value, dtype) if isinstance(part, Operand) else part, self.made.args
        )
        kwargs = {
            name: dtype if dtype and getattr(part, "is_floating_point", None) is True else part
            for name, part in self.made.kwargs.items()
        }
        return tensors_in(self.made.schema.op(*args, **kwargs))[self.made.result]

    def steps(self) -> list[Expression]:
        return [*(step for operand in self.made.operands for step in operand.steps()), self.made] if self.made else []

    def reaches_unreduced(self, leaf: Any) -> bool:
        if self.made is None:
            return self.tensor is leaf
        return self.made.kind is not OpClass.REDUCTION and any(
            one.reaches_unreduced(leaf) for one in self.made.operands
        )


def express(
    schema: Schema, args: Any, kwargs: Any, result: Any, site: Site, operand_of: Callable[[Any], Operand]
) -> list[Operand]:
    """Returns the op's results as expressions, or nothing for an op that is not followed."""
    kind = class_of(schema, args)
    followed = kind in _FOLLOWED or schema.op.is_view or schema.name in ("_to_copy", "clone")
    if not followed or schema.written or tensors_in(kwargs) or torch.Tag.nondeterministic_seeded in schema.op.tags:
        return []
    operands = [operand_of(tensor) for tensor in tensors_in(args)]
    if sum(operand.ops for operand in operands) >= _MOST_OPS:
        return []
    args = tree_map(lambda part: operand_of(part) if is_tensor(part) else part, args)
    results = tensors_in(result)[:2]
    return [Operand(one, Expression(schema, args, kwargs, at, site, kind, operands)) for at, one in enumerate(results)]


def _change(
    value: Operand, leaf: Any, forms: tuple[Any, Any], align: Callable[[Any, Any], tuple[Any, Any]]
) -> Fields | None:
    """Evaluates `value` with each of `forms` in place of `leaf`, and describes the change if it persists."""
    try:
        pairs = [
            align(*(value.evaluate(leaf, form, dtype) for form in forms))
            for dtype in (None, twin_type(value.tensor.dtype))
        ]
    except (RuntimeError, IndexError):  # an op's arguments spell out the batch's shape
        return None
    if pairs[0][0].shape != pairs[0][1].shape or not value.tensor.is_floating_point():
        return None
    sizes = sizes_of_change(pairs[0], pairs[1])
    return sizes | {"outside": True, "one_sample": False} if persists(sizes) else None


def _with_other_neighbours(value: Operand, leaf: Any, origin: Expression) -> Fields | None:
    half = len(leaf) // 2
    other = (
        torch.cat([leaf[:half], leaf[:1].expand(len(leaf) - half - 1, *leaf.shape[1:]), leaf[-1:]])
        if half > 1
        else leaf[[0] * len(leaf)]
    )
    change = _change(value, leaf, (leaf, other), lambda one, two: (one[:half], two[:half]))
    return change and change | {"variation": Variation.NEIGHBOURS, "origin": origin.site, "op_class": origin.kind}


def probe_input(value: Operand) -> Fields | None:
    """Describes the change if the model's input depends on a statistic of the batch, whose axis is the first."""
    for leaf in value.leaves.values():
        if leaf.shape == value.tensor.shape and len(leaf) > 1 and value.reaches_unreduced(leaf):
            for step in value.steps():
                statistic = step.kind is OpClass.REDUCTION and any(id(leaf) in one.leaves for one in step.operands)
                if statistic and (change := _with_other_neighbours(value, leaf, step)):
                    return change
    return None


def probe_softmax(value: Operand, output: Any) -> Fields | None:
    """Describes the change if `value` is a softmax across the rows of a model's `output` of [rows, classes]."""
    if (
        value.made
        and value.made.kind is OpClass.SOFTMAX
        and value.tensor.shape == output.shape
        and min(output.shape) > 1
    ):
        keeps_axes = all(
            step.kind in _FOLLOWED or step.schema.name in ("_to_copy", "detach", "alias") for step in value.steps()
        )
        return _with_other_neighbours(value, output, value.made) if keeps_axes else None
    return None


def _names_a_position(step: Expression) -> bool:
    """Whether the op takes an index other than an end. The program may have computed it to skip the padding."""
    if step.schema.name == "select":
        return step.args[2] not in (0, -1)
    return step.schema.name == "slice" and any(bound is not None and 1 < abs(bound) < _END for bound in step.args[2:4])


def probe_pooling(value: Operand, output: Any, padding: Padding) -> Fields | None:
    """Describes the change if `value` pools over the padding of `output`, which has the padded input's axes.

    A value that also depends on a mask has two leaves, and never gets here.
    """
    axis, made = padding.batch_axis, value.made
    if (
        made is None
        or made.kind not in (OpClass.REDUCTION, OpClass.SELECTION)
        or any(map(_names_a_position, value.steps()))
    ):
        return None
    row = output.narrow(axis, padding.shortest, 1)
    forms = row, padding.without(row, padding.time_axis, padding.size - min(padding.lengths))
    try:
        before = [made.operands[0].evaluate(output, form, None).shape for form in forms]
        after = value.evaluate(output, row, None).shape
    except (RuntimeError, IndexError):
        return None
    keeps_rows = (len(padding.lengths), 1) in zip(value.tensor.shape, after, strict=False)
    change = _change(value, output, forms, lambda *pair: pair) if before[0] != before[1] and keeps_rows else None
    fields = {"variation": Variation.PADDING, "origin": made.site, "op_class": made.kind}
    return change and change | fields | padding.fields(padding.shortest)
