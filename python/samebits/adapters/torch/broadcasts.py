"""Finds suspect broadcasts in elementwise ops.

Such an op lines up one operand's batch axis with another axis of the other operand, or multiplies per-example weights
by a loss that is already reduced.
"""

import itertools
from typing import Any

import torch

from samebits.adapters.torch.lineage import FROM_MODEL, Lineage
from samebits.adapters.torch.tensors import storage_of
from samebits.recorder import crossings
from samebits.recorder.sites import Site

ELEMENTWISE = frozenset(
    {"add", "sub", "rsub", "mul", "div", "maximum", "minimum", "xlogy", "where"}
    | {"mse_loss", "smooth_l1_loss", "huber_loss", "binary_cross_entropy_with_logits"}
)
# Prefixes of the names of autograd nodes.
_REDUCTIONS = ("NllLoss", "MseLoss", "BinaryCrossEntropy", "SmoothL1Loss", "HuberLoss", "Mean")
_REMEMBERED_VIEWS = 4


def _own_shape(tensor: Any) -> list[int]:
    """The shape before any `expand`. Loss functions expand their operands before the op sees them."""
    shape = [1 if stride == 0 else size for size, stride in zip(tensor.shape, tensor.stride(), strict=True)]
    while len(shape) > 1 and tensor.stride(-len(shape)) == 0:
        del shape[0]
    return shape


def _is_parameter(tensor: Any) -> bool:
    return isinstance(tensor, torch.nn.Parameter) or isinstance(tensor._base, torch.nn.Parameter)


def _is_reduced_loss(tensor: Any) -> bool:
    node = tensor.grad_fn
    if node is not None and node.name().startswith("Neg"):
        node = node.next_functions[0][0]
    return node is not None and node.name().startswith(_REDUCTIONS)


class Broadcasts:
    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage
        self._unsqueezed: list[tuple[int, Any]] = []  # address and shape of the latest few unsqueezed tensors

    def unsqueezed(self, tensor: Any) -> None:
        self._unsqueezed = [*self._unsqueezed[1 - _REMEMBERED_VIEWS :], (tensor.data_ptr(), tensor.shape)]

    def examine(self, site: Site, operands: list[Any], marks: int) -> int:
        """Returns the lineage marks that the op's result gains. `marks` are those of all its operands."""
        if any(tensor.layout is not torch.strided or tensor.is_nested for tensor in operands):
            return 0
        gained = 0
        for left, right in itertools.combinations(operands[: 3 if site.op == "where" else 2], 2):
            if marks & self._lineage.broadcast_marks:
                self._rejoin(left, right)
                self._rejoin(right, left)
            if left.stride() != right.stride():
                gained |= self._crossing(site, left, right) or self._erasure(site, left, right)
        return gained

    def _from_model(self, tensor: Any) -> bool:
        return bool(tensor.requires_grad or self._lineage.marks_of(tensor) & FROM_MODEL)

    def _has_new_axis(self, tensor: Any, shape: list[int]) -> bool:
        viewed = tensor._base is not None and tensor._base.dim() < len(shape)
        return viewed or (tensor.data_ptr(), tuple(shape)) in self._unsqueezed

    def _crossing(self, site: Site, left: Any, right: Any) -> int:
        """Marks an op on shapes like (N, 1) and (N,), whose result is (N, N). Returns the mark, or 0."""
        shapes = _own_shape(left), _own_shape(right)
        if not crossings.may_cross(*shapes) or _is_parameter(left) or _is_parameter(right):
            return 0
        inserted = [self._has_new_axis(left, shapes[0]), self._has_new_axis(right, shapes[1])]
        trainable = [self._from_model(left), self._from_model(right)]
        vectors = min(map(len, shapes)) == 1
        # When no operand comes from the model, the op usually builds a table or a mask on purpose. It is suspect only
        # if it adds or subtracts a plain vector and no axis was inserted for it.
        if not any(trainable) and (any(inserted) or not vectors or site.op not in ("add", "sub")):
            return 0
        # The operand without gradients is the target, even if a model computed it.
        if vectors and left.requires_grad != right.requires_grad:
            trainable = [left.requires_grad, right.requires_grad]
        operands = [
            {"shape": shape, "batch_axis": 0, "trainable": learns, "per_step": True, "axis_inserted": new_axis}
            for shape, learns, new_axis in zip(shapes, trainable, inserted, strict=True)
        ]
        result = crossings.result_shape(*shapes)
        fields = {"operands": operands, "result": result, "same_source": storage_of(left) == storage_of(right)}
        return self._lineage.mark_broadcast(site, fields)

    def _erasure(self, site: Site, left: Any, right: Any) -> int:
        """Marks the product of per-example weights and a loss that is already averaged. Returns the mark, or 0."""
        loss, weights = (right, left) if left.dim() else (left, right)
        if site.op != "mul" or loss.dim() or weights.requires_grad or not _is_reduced_loss(loss):
            return 0
        shape = list(weights.shape)
        operands = [{"shape": [], "trainable": True, "batch_reduced": True}, {"shape": shape, "batch_axis": 0}]
        return self._lineage.mark_broadcast(site, {"operands": operands, "result": shape})

    def _rejoin(self, result: Any, other: Any) -> None:
        """Notes that a broadcast looks intended.

        That is so if its result meets a tensor that has the same shape by itself, such as the product of two batches.
        """
        lineage = self._lineage
        if (
            result.shape == other.shape
            and 0 not in other.stride()
            and not lineage.marks_of(other) & lineage.broadcast_marks
        ):
            for fields in lineage.broadcasts_among(lineage.marks_of(result)):
                crossed = all(operand["shape"] for operand in fields["operands"])
                if fields["result"] == list(other.shape) and (crossed or other.requires_grad):
                    fields["same_source" if crossed else "rejoins_batch"] = True
