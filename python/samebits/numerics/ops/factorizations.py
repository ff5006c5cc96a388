"""The factorisations that initialisers, distributions and flows use, by their textbook loops in float64."""

import math
from typing import Any

import torch
from torch import Tensor

from samebits.numerics import primitives
from samebits.numerics.composing import positions, require, sqrt
from samebits.numerics.table import composite, kernel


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


def _lu(a: Tensor) -> tuple[Tensor, Tensor]:
    """With partial pivoting. As in LAPACK, the pivots are the rows that were swapped in, counted from 1."""
    factors = _matrices(a)
    size = a.size(-1)
    require(a.size(-2) == size)
    pivots = a.new_empty(a.shape[:-1], dtype=torch.int64)
    for at in range(size):
        pivots[..., at] = factors[..., at:, at].abs().argmax(-1) + at
        _swap_rows(factors, at, pivots[..., at])
        pivot = factors[..., at : at + 1, at : at + 1]
        column = factors[..., at + 1 :, at : at + 1]
        column /= torch.where(pivot == 0, 1.0, pivot)
        factors[..., at + 1 :, at + 1 :] -= column * factors[..., at : at + 1, at + 1 :]
    return factors, (pivots + 1).int()


def _swap_rows(x: Tensor, row: int, others: Tensor) -> None:
    index = others[..., None, None].expand(*x.shape[:-2], 1, x.size(-1))
    picked = x.gather(-2, index)
    x.scatter_(-2, index, x[..., row : row + 1, :].clone())
    x[..., row : row + 1, :] = picked


def _by_columns(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.mT.to(dtype).contiguous().mT


def _no_errors(factors: Tensor) -> Tensor:
    """LAPACK's status for success. A singular matrix is left to PyTorch."""
    require(factors.diagonal(0, -2, -1).all())
    return factors.new_zeros(factors.shape[:-2], dtype=torch.int32)


@kernel("linalg_lu_factor_ex")
def lu_factor(a: Tensor, *, pivot: bool = True, check_errors: bool = False) -> tuple[Tensor, ...]:
    require(pivot)
    factors, pivots = _lu(a)
    return _by_columns(factors, a.dtype), pivots, _no_errors(factors)


@kernel("linalg_lu_solve")
def lu_solve(factors: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False) -> Tensor:
    if not left:
        return lu_solve(factors, pivots, b.mT, adjoint=not adjoint).mT
    require(factors.dtype == b.dtype and pivots.dtype == torch.int32 and pivots.shape == factors.shape[:-1])
    factors = _matrices(factors)
    x = _matrices(b.expand(*torch.broadcast_shapes(factors.shape[:-2], b.shape[:-2]), -1, -1))
    if adjoint:
        x = solve_triangular(factors.mT, solve_triangular(factors.mT, x, upper=False), upper=True, unitriangular=True)
    for at in range(factors.size(-1))[:: -1 if adjoint else 1]:
        _swap_rows(x, at, pivots[..., at].long() - 1)
    if not adjoint:
        x = solve_triangular(factors, solve_triangular(factors, x, upper=False, unitriangular=True), upper=True)
    return _by_columns(x, b.dtype)


@kernel("linalg_inv_ex")
def inverse(a: Tensor, *, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    factors, pivots = _lu(a)
    identity = torch.eye(a.size(-1), dtype=torch.float64, device="cpu")
    return lu_solve(factors, pivots, identity).to(a.dtype), _no_errors(factors)


# The next three are composites, because PyTorch's own gradients for them depend on whether its kernel factored the
# matrix or its transpose.


def _factored(a: Tensor) -> Any:
    require(a.numel())
    with torch.no_grad():
        _no_errors(_lu(a)[0])
    return torch.linalg.lu_factor_ex(a.double())


@composite("linalg_solve_ex")
def solve(a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    is_vector = b.dim() == 1 or b.shape == a.shape[:-1]
    require(a.dtype == b.dtype and (left or not is_vector))
    factors, pivots, status = _factored(a)
    x = torch.linalg.lu_solve(factors, pivots, (b.unsqueeze(-1) if is_vector else b).double(), left=left).to(a.dtype)
    return x.squeeze(-1) if is_vector else x, status


def _factors_of_determinant(a: Tensor) -> Tensor:
    factors, pivots, _ = _factored(a)
    diagonal = factors.diagonal(0, -2, -1)
    return torch.where(pivots == positions(a.size(-1)) + 1, diagonal, -diagonal)


@composite("linalg_det")
def determinant(a: Tensor) -> Tensor:
    return _factors_of_determinant(a).prod(-1).to(a.dtype)


@composite("linalg_slogdet")
def log_determinant(a: Tensor) -> tuple[Tensor, Tensor]:
    factors = _factors_of_determinant(a)
    return factors.sign().prod(-1).to(a.dtype), factors.abs().log().sum(-1).to(a.dtype)
