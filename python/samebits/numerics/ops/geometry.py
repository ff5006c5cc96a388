"""Distances, small products, and the factorisations that initialisers and distributions use."""

import math
from typing import Any

import torch
from torch import Tensor

from samebits.numerics import primitives
from samebits.numerics.composing import require, sqrt, widening
from samebits.numerics.table import composite, kernel

_NEVER_BY_PRODUCT = 2  # cdist's compute_mode


@composite("cdist")
def cdist(x: Tensor, y: Tensor, p: float = 2.0, mode: int | None = None) -> Tensor:
    """PyTorch picks its formula by the number of rows, so a distance would depend on its batch."""
    require(x.dtype == y.dtype and min(x.dim(), y.dim()) >= 2 and x.size(-1) == y.size(-1) and p >= 0)
    if not x.size(-1):
        return x @ y.mT
    if p != 2 or mode == _NEVER_BY_PRODUCT or x.dtype != torch.float32 or not x.numel() or not y.numel():
        return torch.linalg.vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, -1)
    batch = torch.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    return torch.ops.aten._euclidean_dist(*(side.double().expand(*batch, -1, -1) for side in (x, y))).float()


@composite("pdist")
def pdist(x: Tensor, p: float = 2.0) -> Tensor:
    require(x.dim() == 2 and p >= 0)
    first, second = torch.triu_indices(len(x), len(x), 1, device="cpu")
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)


@composite("_weight_norm")
def weight_norm(direction: Tensor, length: Tensor, dim: int = 0) -> Tensor:
    return direction * (length / torch.norm_except_dim(direction, 2, dim))


@kernel("addr")
@widening
def addr(x: Tensor, left: Tensor, right: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    require(not isinstance(beta, bool) and not isinstance(alpha, bool))
    product = torch.outer(left, right) * alpha
    x = x.expand_as(product)
    return product + x * beta if beta else product


@kernel("linalg_cross")
@widening
def cross(a: Tensor, b: Tensor, *, dim: int = -1) -> Tensor:
    require(a.dim() == b.dim() and a.size(dim) == b.size(dim) == 3)
    return a.roll(-1, dim) * b.roll(1, dim) - a.roll(1, dim) * b.roll(-1, dim)


def _matrices(x: Tensor) -> Tensor:
    """A float64 copy."""
    require(x.dtype in (torch.float32, torch.float64) and x.dim() >= 2)
    return x.to(torch.float64, memory_format=torch.contiguous_format, copy=True)


def _reflect(block: Tensor, normal: Tensor, factor: Tensor) -> None:
    block -= normal * (factor * (normal.mT @ block))


@kernel("linalg_qr")
def qr(x: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """By Householder reflections, with LAPACK's signs."""
    require(mode in ("reduced", "complete", "r"))
    r = _matrices(x)
    rows, columns = x.shape[-2:]
    reflections = []
    for at in range(min(rows, columns)):
        normal = r[..., at:, at : at + 1].clone()
        head, tail = normal[..., :1, :], normal[..., 1:, :]
        below = primitives.sum(tail * tail, (-2,), True)
        diagonal = -sqrt(head * head + below).copysign(head)
        factor = torch.where(below == 0, 0.0, (diagonal - head) / diagonal)
        tail /= torch.where(below == 0, 1.0, head - diagonal)
        head.fill_(1)
        _reflect(r[..., at:, at:], normal, factor)
        reflections.append((at, normal, factor))
    kept = rows if mode == "complete" else min(rows, columns)
    r = r[..., :kept, :].triu().to(x.dtype)
    if mode == "r":
        return x.new_empty(0), r
    q = torch.eye(rows, kept, dtype=torch.float64, device="cpu").repeat(*x.shape[:-2], 1, 1)
    for at, normal, factor in reversed(reflections):
        _reflect(q[..., at:, at:], normal, factor)
    return q.to(x.dtype), r


@kernel("linalg_cholesky_ex")
def cholesky(x: Tensor, *, upper: bool = False, check_errors: bool = False) -> Any:
    factor = _matrices(x.mT if upper else x)
    require(x.size(-1) == x.size(-2))
    for at in range(x.size(-1)):
        column = factor[..., at:, at : at + 1]
        column -= factor[..., at:, :at] @ factor[..., at : at + 1, :at].mT
        pivot = column[..., :1, :]
        require(((pivot > 0) & (pivot < math.inf)).all())
        column /= sqrt(pivot)
    factor = factor.tril().to(x.dtype)
    return factor.mT if upper else factor, x.new_zeros(x.shape[:-2], dtype=torch.int32)


@kernel("linalg_solve_triangular")
def solve_triangular(a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Tensor:
    if not left:
        return solve_triangular(a.mT, b.mT, upper=not upper, unitriangular=unitriangular).mT
    size, dtype = a.size(-1), a.dtype
    require(size == a.size(-2) == b.size(-2) and b.dtype == dtype)
    a, x = _matrices(a), _matrices(b.expand(*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), -1, -1))
    for at in reversed(range(size)) if upper else range(size):
        here, known = slice(at, at + 1), slice(at + 1, size) if upper else slice(at)
        x[..., here, :] -= a[..., here, known] @ x[..., known, :]
        if not unitriangular:
            x[..., here, :] /= a[..., here, here]
    return x.to(dtype)
