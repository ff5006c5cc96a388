"""Distances, weight normalisation and small products."""

import torch
from torch import Tensor

from samebits.numerics.composing import require, widening
from samebits.numerics.table import composite, kernel

_NEVER_BY_PRODUCT = 2  # cdist's compute_mode


@composite("cdist")
def cdist(x: Tensor, y: Tensor, p: float = 2.0, mode: int | None = None) -> Tensor:
    """Uses one formula for any number of rows. PyTorch's choice would make a distance depend on its batch."""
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
