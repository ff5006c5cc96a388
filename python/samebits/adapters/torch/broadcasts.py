"""Describes elementwise ops that set the leading axis of one operand against that of the other."""

from typing import Any

import torch

ELEMENTWISE = frozenset(
    {"add", "sub", "rsub", "mul", "div", "maximum", "minimum", "xlogy"}
    | {"mse_loss", "smooth_l1_loss", "huber_loss", "binary_cross_entropy_with_logits"}
)


def _own_shape(tensor: Any) -> list[int]:
    """Loss functions expand their operands before the op sees them."""
    shape = [1 if stride == 0 else size for size, stride in zip(tensor.shape, tensor.stride(), strict=True)]
    while len(shape) > 1 and tensor.stride(-len(shape)) == 0:
        del shape[0]
    return shape


def _is_parameter(tensor: Any) -> bool:
    return isinstance(tensor, torch.nn.Parameter) or isinstance(tensor._base, torch.nn.Parameter)


def crossed_shapes(left: Any, right: Any) -> tuple[list[int], list[int]] | None:
    """The operands' shapes if they are like (N, 1) and (N,): of one length, which the result then has twice."""
    if left.layout is not torch.strided or right.layout is not torch.strided or left.is_nested or right.is_nested:
        return None
    if left.stride() == right.stride():
        return None
    shapes = _own_shape(left), _own_shape(right)
    short, long = sorted(shapes, key=len)
    if not short or len(short) == len(long) or short[0] != long[0] or short[0] < 2 or long[-len(short)] != 1:
        return None
    return None if _is_parameter(left) or _is_parameter(right) else shapes
