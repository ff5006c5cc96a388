"""Sums, moments, norms and scans, in the orders of primitives.py."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.numerics import primitives
from samebits.numerics.composing import axis, require, sqrt
from samebits.numerics.ops.maths import log_of_sum
from samebits.numerics.table import kernel

Dims = Sequence[int] | None


def _axes(x: Tensor, dims: Dims) -> list[int] | None:
    """The axes to reduce, or None for all of them. An empty list also means all."""
    if not dims:
        return None
    axes = [axis(x, dim) for dim in dims]
    require(len(set(axes)) == len(axes))
    return axes


def _count(x: Tensor, axes: Dims) -> int:
    return math.prod(x.shape[dim] for dim in axes) if axes and x.dim() else x.numel()


def _terms(x: Tensor, dtype: torch.dtype | None) -> Tensor:
    require((dtype or x.dtype).is_floating_point and not x.is_complex())
    return x if dtype is None else x.to(dtype)


@kernel("sum.dim_IntList")
def total(x: Tensor, dims: Dims, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Tensor:
    return primitives.sum(_terms(x, dtype), _axes(x, dims), keepdim)


@kernel("nansum")
def nansum(x: Tensor, dims: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Tensor:
    return total(x.masked_fill(x.isnan(), 0), dims, keepdim, dtype=dtype)


@kernel("mean.dim")
def mean(x: Tensor, dims: Dims, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Tensor:
    x, axes = _terms(x, dtype), _axes(x, dims)
    return primitives.rounded(primitives.sum(primitives.widened(x), axes, keepdim).div_(_count(x, axes)), x.dtype)


@kernel("trace")
def trace(x: Tensor) -> Tensor:
    require(x.dim() == 2)
    return total(x.diagonal(), None)


def _moments(x: Tensor, dims: Dims, correction: float | None, keepdim: bool) -> tuple[Tensor, Tensor]:
    """The variance and the mean, in two passes in float64."""
    terms, axes = _terms(x, None).double(), _axes(x, dims)
    count = _count(x, axes)
    centre = primitives.sum(terms, axes, True) / count
    deviations = terms - centre
    freedom = max(count - (1 if correction is None else correction), 0)
    variance = primitives.sum(deviations * deviations, axes, keepdim) / freedom
    return variance, centre.reshape(variance.shape)


@kernel("var_mean.correction")
def var_mean(x: Tensor, dims: Dims = None, *, correction: Any = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    variance, centre = _moments(x, dims, correction, keepdim)
    return variance.to(x.dtype), centre.to(x.dtype)


@kernel("std_mean.correction")
def std_mean(x: Tensor, dims: Dims = None, *, correction: Any = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    variance, centre = _moments(x, dims, correction, keepdim)
    return sqrt(variance).to(x.dtype), centre.to(x.dtype)


@kernel("var.correction")
def var(x: Tensor, dims: Dims = None, **options: Any) -> Tensor:
    return var_mean(x, dims, **options)[0]


@kernel("std.correction")
def std(x: Tensor, dims: Dims = None, **options: Any) -> Tensor:
    return std_mean(x, dims, **options)[0]


@kernel("linalg_vector_norm")
def vector_norm(
    x: Tensor, order: float = 2, dims: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    require(x.is_floating_point() and (dtype is None or torch.promote_types(x.dtype, dtype) == dtype))
    x, axes = _terms(x, dtype), _axes(x, dims)
    terms = primitives.widened(x)
    if order == 2:
        norm = sqrt(primitives.sum(terms * terms, axes, keepdim))
    elif order == 1:
        norm = primitives.sum(terms.abs(), axes, keepdim)
    elif order == 0:
        norm = primitives.sum((terms != 0).to(terms.dtype), axes, keepdim)
    elif math.isinf(order):
        norm = (torch.amax if order > 0 else torch.amin)(terms.abs(), axes or (), keepdim)
    else:
        require(order > 0 or _count(x, axes))
        powers = primitives.apply("pow", terms.abs().double(), float(order))
        norm = primitives.apply("pow", primitives.sum(powers, axes, keepdim), 1 / order)
    return primitives.rounded(norm, x.dtype)


@kernel("norm.ScalarOpt_dim", "norm.ScalarOpt_dim_dtype")
def norm(x: Tensor, order: float | None, dims: Dims, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    return vector_norm(_terms(x, dtype), 2 if order is None else order, dims, keepdim)


@kernel("renorm")
def renorm(x: Tensor, order: float, dim: int, limit: float) -> Tensor:
    require(x.dim() > 1 and order > 0 and limit >= 0)
    terms = primitives.widened(x)
    norms = vector_norm(terms, order, [other for other in range(x.dim()) if other != axis(x, dim)], True)
    return primitives.rounded(terms * torch.where(norms > limit, limit / (norms + 1e-7), 1.0), x.dtype)


@kernel("cumsum")
def cumsum(x: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    return primitives.cumsum(_terms(x, dtype), axis(x, dim))


@kernel("cumprod")
def cumprod(x: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    return primitives.cumprod(_terms(x, dtype), axis(x, dim))


@kernel("prod.dim_int")
def product(x: Tensor, dim: int, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Tensor:
    running = cumprod(x, dim, dtype=dtype)
    if not x.dim():
        return running
    last = running.narrow(dim, -1, 1).clone() if x.size(dim) else torch.ones_like(running.sum(dim, True))
    return last if keepdim else last.squeeze(dim)


@kernel("prod")
def product_of_all(x: Tensor, *, dtype: torch.dtype | None = None) -> Tensor:
    return product(x.reshape(-1), 0, dtype=dtype)


@kernel("_logcumsumexp")
def logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """A scan whose span doubles in each round. An element's result does not depend on the terms after it."""
    dim = axis(x, dim)
    running = _terms(x, None).to(torch.float64, copy=True)
    length, span = x.size(dim) if x.dim() else 1, 1
    while span < length:
        later = running.narrow(dim, span, length - span)
        later.copy_(log_of_sum(running.narrow(dim, 0, length - span), later))
        span *= 2
    return running.to(x.dtype)
