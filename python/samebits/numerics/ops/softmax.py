"""Softmax and its logarithm. Masked positions do not change the bits of the others."""

from enum import IntEnum
from typing import Any

import torch
from torch import Tensor

from samebits.numerics.native import extension
from samebits.numerics.primitives import rounded, widened
from samebits.numerics.table import kernel


class _Kind(IntEnum):  # SoftmaxKind in ops/nn/softmax.h
    PLAIN = 0
    LOGARITHM = 1
    SAFE = 2


def _as_rows(x: Tensor, dim: int) -> Tensor:
    return widened(x if dim in (-1, x.dim() - 1) else x.movedim(dim, -1)).contiguous()


def _from_rows(rows: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    return rounded(rows if dim in (-1, rows.dim() - 1) else rows.movedim(-1, dim).contiguous(), dtype)


def _length(rows: Tensor) -> int:
    return rows.shape[-1] if rows.dim() else 1


def _forward(x: Tensor, dim: int, kind: _Kind) -> Tensor:
    rows = _as_rows(x, dim)
    out = torch.empty_like(rows)
    extension.softmax(out, rows, _length(rows), kind)
    return _from_rows(out, dim, x.dtype)


def _backward(gradient: Tensor, y: Tensor, dim: int, logarithm: bool) -> Any:
    if gradient.shape != y.shape:
        return NotImplemented
    rows = _as_rows(y, dim)
    out = torch.empty_like(rows)
    extension.softmax_backward(out, _as_rows(gradient, dim), rows, _length(rows), logarithm)
    return _from_rows(out, dim, gradient.dtype)


@kernel("_softmax")
def softmax(x: Tensor, dim: int, half_to_float: bool) -> Any:
    return NotImplemented if half_to_float else _forward(x, dim, _Kind.PLAIN)


@kernel("_log_softmax")
def log_softmax(x: Tensor, dim: int, half_to_float: bool) -> Any:
    return NotImplemented if half_to_float else _forward(x, dim, _Kind.LOGARITHM)


@kernel("_safe_softmax")
def safe_softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    return _forward(x if dtype is None else x.to(dtype), dim, _Kind.SAFE)


@kernel("_softmax_backward_data")
def softmax_backward(gradient: Tensor, y: Tensor, dim: int, _input_dtype: torch.dtype) -> Any:
    return _backward(gradient, y, dim, False)


@kernel("_log_softmax_backward_data")
def log_softmax_backward(gradient: Tensor, y: Tensor, dim: int, _input_dtype: torch.dtype) -> Any:
    return _backward(gradient, y, dim, True)
