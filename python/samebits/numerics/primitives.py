"""The reproducible arithmetic, on PyTorch's CPU tensors. docs/numerics.md gives the order of each sum.

Tensors may have any strides and may be empty. float16 and bfloat16 are computed in float32 and rounded once. Nothing
here records a gradient. Besides the extension, these functions use only ops that allocate, view, copy or cast.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from samebits.numerics.native import extension

NARROW = (torch.bfloat16, torch.float16)


def widened(x: Tensor) -> Tensor:
    """`x` in the type that it is computed in."""
    return x.float() if x.dtype in NARROW else x


def rounded(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x if x.dtype is dtype else x.to(dtype)


def apply(formula: str, *operands: Tensor | float, out: Tensor | None = None) -> Tensor:
    """An elementwise formula of ops/nn/formulas.h, on floating-point tensors that broadcast and on numbers.

    The result has the type of `out`, or else of the first tensor, and operands are converted to its working type.
    `out` may be one of the operands.
    """
    if out is None and len(operands) == 1:
        out = torch.empty_like(operands[0])
    elif out is None:
        tensors = [operand for operand in operands if isinstance(operand, Tensor)]
        first = tensors[0]
        shape = first.shape
        if any(tensor.shape != shape for tensor in tensors[1:]):
            shape = torch.broadcast_tensors(*tensors)[0].shape
        out = torch.empty_like(first) if shape == first.shape else first.new_empty(shape)
    extension.apply(formula, out, operands)
    return out


def sum(x: Tensor, dims: Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    """Sums in row-major order of the axes `dims`, whatever the layout. None means all axes, and () means none."""
    shape = x.shape
    axes = sorted({dim % len(shape) for dim in dims}) if shape and dims is not None else list(range(len(shape)))
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    terms = widened(x)
    length = math.prod(shape[axis] for axis in axes)
    if axes and axes[-1] - axes[0] < len(axes) and terms.is_contiguous():
        outer, inner = math.prod(shape[: axes[0]]), math.prod(shape[axes[-1] + 1 :])
    else:
        terms = terms.permute(kept + axes).contiguous()
        outer, inner = math.prod(shape[axis] for axis in kept), 1
    out = terms.new_empty([1 if axis in axes else size for axis, size in enumerate(shape) if keepdim or axis in kept])
    extension.sum(out, terms, outer, length, inner)
    return rounded(out, x.dtype)


def _scan(x: Tensor, dim: int, multiplies: bool) -> Tensor:
    terms = widened(x).contiguous()
    shape = x.shape or (1,)
    dim %= len(shape)
    out = terms.new_empty(x.shape)
    extension.scan(out, terms, math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :]), multiplies)
    return rounded(out, x.dtype)


def cumsum(x: Tensor, dim: int) -> Tensor:
    """From the first term on, with a float64 running total."""
    return _scan(x, dim, False)


def cumprod(x: Tensor, dim: int) -> Tensor:
    """From the first factor on, with a float64 running product."""
    return _scan(x, dim, True)


def matmul(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """[m, k] by [k, n], or [batch, m, k] by [batch, k, n]. A `bias` that broadcasts is added last."""
    dtype = a.dtype
    if dtype in NARROW:
        return matmul(a.float(), b.float(), None if bias is None else bias.float()).to(dtype)
    out = a.new_empty((*a.shape[:-1], b.shape[-1]))
    extension.matmul(out, a, b, bias)
    return out


def add_rows(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """A copy of `x` with updates[i] added to row indices[i], for i = 0, 1, 2… Raises IndexError for a missing row."""
    out = x.to(torch.float32 if x.dtype in NARROW else x.dtype, memory_format=torch.contiguous_format, copy=True)
    extension.add_rows(out, indices.long().contiguous(), widened(updates).contiguous())
    return rounded(out, x.dtype)


def draw(
    distribution: str, shape: Sequence[int], dtype: torch.dtype, key: Sequence[int], probability: float = 0.0
) -> Tensor:
    """A new float32 or float64 tensor from the Philox stream that the two 64-bit integers of `key` name.

    `distribution` is "uniform", in [0, 1), "normal", or "bernoulli", which is 1 with `probability` and otherwise 0.
    """
    out = torch.empty(shape, dtype=dtype, device="cpu")
    extension.draw(distribution, out, key[0], key[1], probability)
    return out
