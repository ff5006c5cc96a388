"""The multiply-add ops that optimizer steps are made of. PyTorch fuses multiply and add only on some processors."""

from typing import Any, TypeAlias

import torch
from torch import Tensor

from samebits.numerics.native import extension
from samebits.numerics.primitives import apply
from samebits.numerics.table import EXACT, kernel

Operand: TypeAlias = Tensor | float
_WIDE = (torch.float32, torch.float64)


def _promoted_type(operands: tuple[Operand, ...]) -> torch.dtype:
    """PyTorch's type promotion: tensors with dimensions outrank those without, which outrank Python numbers."""
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    dtype = tensors[0].dtype
    if dtype.is_floating_point and all(tensor.dtype is dtype for tensor in tensors):
        return dtype
    leader = max(tensors, key=Tensor.dim)
    for operand in operands:
        leader = leader.new_empty([0] if leader.dim() else [], dtype=torch.result_type(leader, operand))
    return leader.dtype


def _promoted(formula: str, *operands: Operand, factor: float | None = None) -> Any:
    """`factor` is one more operand, which takes no part in promotion."""
    dtype = _promoted_type(operands)
    if not dtype.is_floating_point:
        return NotImplemented
    cast = [x.to(dtype) if isinstance(x, Tensor) and x.dtype is not dtype else x for x in operands]
    return apply(formula, *cast) if factor is None else apply(formula, *cast, factor)


def _in_place(formula: str, x: Tensor, *others: Operand, factor: float | None = None) -> Any:
    dtype = x.dtype
    if dtype.is_floating_point and not [y for y in others if isinstance(y, Tensor) and y.dtype is not dtype]:
        extension.apply(formula, x, (x, *others) if factor is None else (x, *others, factor))
        return x
    result = _promoted(formula, x, *others, factor=factor)
    if result is NotImplemented or result.shape != x.shape or not x.is_floating_point():
        return NotImplemented
    return x.copy_(result)


def _is_simple(x: Operand, y: Operand) -> bool:
    """Whether the sum is laid out like x. Adding it here is then quicker than going back to PyTorch's kernel."""
    if not isinstance(x, Tensor) or x.dtype not in _WIDE:
        return False
    return type(y) is float or (
        isinstance(y, Tensor) and y.dtype is x.dtype and y.shape == x.shape and y.stride() == x.stride()
    )


def _is_boolean(*operands: Operand) -> bool:
    return any(x.dtype is torch.bool if isinstance(x, Tensor) else isinstance(x, bool) for x in operands)


@kernel("add.Tensor")
def add(x: Operand, y: Operand, *, alpha: float = 1) -> Any:
    if type(alpha) is not bool and _is_simple(x, y):
        out = torch.empty_like(x)
        extension.apply("add_scaled", out, (x, y, alpha))
        return out
    return EXACT if alpha in (1, -1) else _promoted("add_scaled", x, y, factor=alpha)


@kernel("add_.Tensor")
def add_(x: Tensor, y: Operand, *, alpha: float = 1) -> Any:
    if type(alpha) is not bool and _is_simple(x, y):
        extension.apply("add_scaled", x, (x, y, alpha))
        return x
    return EXACT if alpha in (1, -1) else _in_place("add_scaled", x, y, factor=alpha)


@kernel("sub.Tensor")
def sub(x: Operand, y: Operand, *, alpha: float = 1) -> Any:
    if alpha in (1, -1):
        return EXACT
    return NotImplemented if _is_boolean(x, y) else _promoted("add_scaled", x, y, factor=-alpha)


@kernel("sub_.Tensor")
def sub_(x: Tensor, y: Operand, *, alpha: float = 1) -> Any:
    if alpha in (1, -1):
        return EXACT
    return NotImplemented if _is_boolean(x, y) else _in_place("add_scaled", x, y, factor=-alpha)


@kernel("rsub.Tensor")
def rsub(x: Operand, y: Operand, *, alpha: float = 1) -> Any:
    return sub(y, x, alpha=alpha)


def _can_interpolate(start: Tensor, end: Tensor, weight: Operand) -> bool:
    fits = not isinstance(weight, Tensor) or weight.dtype is start.dtype or weight.dim() == 0
    return fits and start.dtype is end.dtype


@kernel("lerp.Scalar", "lerp.Tensor")
def lerp(start: Tensor, end: Tensor, weight: Operand) -> Any:
    return _promoted("lerp", start, end, weight) if _can_interpolate(start, end, weight) else NotImplemented


@kernel("lerp_.Scalar", "lerp_.Tensor")
def lerp_(start: Tensor, end: Tensor, weight: Operand) -> Any:
    return _in_place("lerp", start, end, weight) if _can_interpolate(start, end, weight) else NotImplemented


@kernel("addcmul")
def addcmul(x: Tensor, y: Tensor, z: Tensor, *, value: float = 1) -> Any:
    return _promoted("addcmul", x, y, z, factor=value)


@kernel("addcmul_")
def addcmul_(x: Tensor, y: Tensor, z: Tensor, *, value: float = 1) -> Any:
    return _in_place("addcmul", x, y, z, factor=value)


@kernel("addcdiv")
def addcdiv(x: Tensor, y: Tensor, z: Tensor, *, value: float = 1) -> Any:
    divides = y.is_floating_point() or z.is_floating_point()
    return _promoted("addcdiv", x, y, z, factor=value) if divides else NotImplemented


@kernel("addcdiv_")
def addcdiv_(x: Tensor, y: Tensor, z: Tensor, *, value: float = 1) -> Any:
    divides = y.is_floating_point() or z.is_floating_point()
    return _in_place("addcdiv", x, y, z, factor=value) if divides else NotImplemented
