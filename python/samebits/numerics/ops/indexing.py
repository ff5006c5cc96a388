"""Embeddings and scatters. Updates of one element apply in row-major order of the indices, so the last write wins."""

import math
from typing import Any

import torch
from torch import Tensor

from samebits.numerics import primitives
from samebits.numerics.composing import positions, require
from samebits.numerics.dispatch import original
from samebits.numerics.ops.selection import without_negative_zeros
from samebits.numerics.table import EXACT, composite, kernel

_SUM, _MEAN, _MAX = 0, 1, 2  # a bag's mode


@kernel("embedding_dense_backward")
def embedding_backward(grad: Tensor, indices: Tensor, rows: int, padding: int, by_frequency: bool) -> Tensor:
    require(grad.is_floating_point())
    indices = indices.reshape(-1)
    updates = primitives.widened(grad).reshape(len(indices), grad.size(-1))
    table = primitives.add_rows(updates.new_zeros(()).expand(rows, grad.size(-1)), indices, updates)
    if by_frequency:
        table /= indices.bincount(minlength=rows).clamp_min(1)[:, None]
    if padding >= 0:
        table[padding] = 0
    return primitives.rounded(table, grad.dtype)


@kernel("embedding_renorm_")
def embedding_renorm(table: Tensor, indices: Tensor, limit: float, order: float) -> Tensor:
    require(table.dim() == 2)
    rows = indices.unique()
    table[rows] = table[rows].renorm(order, 0, limit)
    return table


@composite("embedding_bag", "embedding_bag.padding_idx")
def embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    by_frequency: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    weights: Tensor | None = None,
    includes_end: bool = False,
    padding: int | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    require(indices.dim() == offsets.dim() == 1 and offsets[0] == 0 and offsets[-1] <= len(indices))
    require(weights is None or (mode == _SUM and weights.dtype == table.dtype and weights.shape == indices.shape))
    require(padding is None or -len(table) <= padding < len(table))
    count = len(offsets) - includes_end
    bags = torch.searchsorted(offsets[:count].long().contiguous(), positions(len(indices)), right=True) - 1
    kept = slice(None) if padding is None else indices != padding % len(table)
    bags, rows = bags[kept], primitives.widened(torch.embedding(table, indices[kept], -1, by_frequency, sparse))
    sizes, pooled = bags.bincount(minlength=count), rows.new_zeros(count, table.size(1))
    if mode == _MAX:
        pooled = pooled.scatter_reduce(0, bags[:, None].expand_as(rows), rows, "amax", include_self=False)
    else:
        pooled = pooled.index_add(0, bags, rows if weights is None else rows * weights[kept, None])
    if mode == _MEAN:
        pooled = pooled / sizes.clamp_min(1)[:, None]
    return pooled.to(table.dtype), bags, sizes, torch.zeros_like(sizes)  # the last three are for PyTorch's backward


# PyTorch's own scatters walk each line of indices on one thread. Only their rounding of 16-bit sums varies.


@kernel("scatter_add")
def scatter_add(x: Tensor, dim: int, index: Tensor, updates: Tensor) -> Any:
    if x.dtype not in primitives.NARROW or updates.dtype != x.dtype:
        return EXACT
    return original("scatter_add", x.float(), dim, index, updates.float()).to(x.dtype)


@kernel("scatter_reduce.two")
def scatter_reduce(x: Tensor, dim: int, index: Tensor, updates: Tensor, how: str, **options: bool) -> Tensor:
    require(x.is_floating_point() and updates.dtype == x.dtype)
    result = original(
        "scatter_reduce.two", primitives.widened(x), dim, index, primitives.widened(updates), how, **options
    )
    return primitives.rounded(without_negative_zeros(result), x.dtype)


@kernel("index_reduce")
def index_reduce(x: Tensor, dim: int, index: Tensor, updates: Tensor, how: str, **options: bool) -> Tensor:
    require(x.is_floating_point() and updates.dtype == x.dtype)
    result = original("index_reduce", primitives.widened(x), dim, index, primitives.widened(updates), how, **options)
    return primitives.rounded(without_negative_zeros(result), x.dtype)


@kernel("index_add")
def index_add(x: Tensor, dim: int, index: Tensor, updates: Tensor, *, alpha: float = 1) -> Any:
    require(x.is_floating_point() and updates.dtype == x.dtype)
    if alpha == 1 and x.dtype not in primitives.NARROW:
        return EXACT
    result = original("index_add", primitives.widened(x), dim, index, primitives.widened(updates) * alpha)
    return primitives.rounded(result, x.dtype)


def _write(x: Tensor, places: Tensor, updates: Tensor, accumulate: bool) -> Tensor:
    """Writes `updates` into `x` in place. `places` are row-major indices of its elements."""
    require(updates.dtype == x.dtype and not x.is_complex())
    if not accumulate:
        return x.copy_(x.reshape(-1).scatter(0, places.reshape(-1), updates.reshape(-1)).view(x.shape))
    return x.copy_(x.reshape(-1).scatter_add(0, places.reshape(-1), updates.reshape(-1)).view(x.shape))


def _repeats(x: Tensor, indices: list[Tensor | None]) -> bool:
    """Whether the indices may name an element twice."""
    if all(index is None or index.dtype in (torch.bool, torch.uint8) for index in indices):
        return False
    if any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in indices):
        return True  # masks mixed with indices are not checked
    places = sum(
        index.long() % x.size(dim) * math.prod(x.shape[dim + 1 :])
        for dim, index in enumerate(indices)
        if index is not None
    )
    return isinstance(places, Tensor) and places.unique().numel() < places.numel()


@kernel("_index_put_impl_")
def index_put(x: Tensor, indices: list[Any], values: Tensor, accumulate: bool = False, _unsafe: bool = False) -> Any:
    if not x.numel() or (not accumulate and values.numel() == 1) or not _repeats(x, indices):
        return EXACT
    by_rows = all(index is not None and index.dtype == torch.int64 for index in indices)
    if accumulate and by_rows and x.is_floating_point() and values.dtype == x.dtype:  # the gradient of table[rows]
        outer, inner = x.shape[: len(indices)], x.shape[len(indices) :]
        rows = positions(outer.numel()).view(outer)[tuple(indices)]
        updates = values.expand(rows.shape + inner).reshape(rows.numel(), -1)
        return x.copy_(primitives.add_rows(x.reshape(outer.numel(), -1), rows.reshape(-1), updates).view(x.shape))
    places = torch.ops.aten.index(positions(x.numel()).view(x.shape), indices)
    return _write(x, places, values.expand_as(places), accumulate)


@kernel("index_copy")
def index_copy(x: Tensor, dim: int, index: Tensor, rows: Tensor) -> Any:
    if index.unique().numel() == index.numel():
        return EXACT
    places = positions(x.numel()).view(x.shape).index_select(dim, index)
    require(places.shape == rows.shape)
    return _write(x.clone(), places, rows, False)


@kernel("put_")
def put(x: Tensor, index: Tensor, values: Tensor, accumulate: bool = False) -> Tensor:
    require(index.numel() == values.numel() and index.dtype == torch.int64)
    return _write(x, torch.where(index < 0, index + x.numel(), index), values, accumulate)


@kernel("max_unpool2d", "max_unpool3d")
def max_unpool(x: Tensor, indices: Tensor, size: list[int], *window: list[int]) -> Tensor:
    rank = 3 if window else 2
    require(len(size) == rank and x.dim() - rank in (1, 2) and all(x.shape[1:]) and x.is_floating_point())
    require(indices.shape == x.shape and indices.dtype == torch.int64 and (not window or min(window[0]) > 0))
    planes = x.new_zeros(*x.shape[:-rank], math.prod(size))
    return planes.scatter_(-1, indices.flatten(-rank), x.flatten(-rank)).view(*x.shape[:-rank], *size)
