"""Layer, group and batch normalisation, and their gradients. PyTorch composes instance norm from the last."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from samebits.numerics import primitives
from samebits.numerics.layouts import laid_out_like, memory_format_of
from samebits.numerics.native import extension
from samebits.numerics.primitives import NARROW, apply, rounded, widened
from samebits.numerics.table import kernel

_Optional: TypeAlias = Tensor | None


def _dense(x: Tensor) -> Tensor:
    return widened(x).contiguous()


def _dense_or_none(x: _Optional) -> _Optional:
    return None if x is None else _dense(x)


def _parameter_type(x: Tensor, *parameters: _Optional) -> torch.dtype:
    """A 16-bit input may have float32 parameters, and then its statistics are float32 too."""
    dtypes = {parameter.dtype for parameter in parameters if parameter is not None} or {x.dtype}
    dtype = dtypes.pop()
    if dtypes or not (dtype is x.dtype or (dtype is torch.float32 and x.dtype in NARROW)):
        raise TypeError("the parameters have another dtype than the input")
    return dtype


def _kept(wanted: bool, gradient: _Optional, dtype: torch.dtype) -> _Optional:
    return rounded(gradient, dtype) if wanted and gradient is not None else None


@kernel("native_layer_norm")
def layer_norm(x: Tensor, shape: Sequence[int], weight: _Optional, bias: _Optional, eps: float) -> Any:
    shape = tuple(shape)
    if not shape or x.shape[-len(shape) :] != shape or any(p is not None and p.shape != shape for p in (weight, bias)):
        return NotImplemented
    dtype = _parameter_type(x, weight, bias)
    wide = _dense(x)
    out, mean = torch.empty_like(wide), wide.new_empty(x.shape[: -len(shape)] + (1,) * len(shape))
    inverse = torch.empty_like(mean)
    extension.layer_norm(out, mean, inverse, wide, _dense_or_none(weight), _dense_or_none(bias), math.prod(shape), eps)
    if 0 in shape:
        mean.zero_()
    return rounded(out, x.dtype), rounded(mean, dtype), rounded(inverse, dtype)


@kernel("native_layer_norm_backward")
def layer_norm_backward(
    gradient: Tensor,
    x: Tensor,
    shape: Sequence[int],
    mean: Tensor,
    inverse: Tensor,
    weight: _Optional,
    bias: _Optional,
    wanted: Sequence[bool],
) -> tuple[_Optional, ...]:
    dtype = _parameter_type(x, weight, bias)
    wide = _dense(x)
    dx = torch.empty_like(wide) if wanted[0] else None
    dw, db = (wide.new_empty(shape) if each else None for each in wanted[1:])
    extension.layer_norm_backward(
        dx, dw, db, _dense(gradient), wide, _dense(mean), _dense(inverse), _dense_or_none(weight), math.prod(shape)
    )
    return _kept(wanted[0], dx, x.dtype), _kept(wanted[1], dw, dtype), _kept(wanted[2], db, dtype)


@kernel("native_group_norm")
def group_norm(
    x: Tensor, weight: _Optional, bias: _Optional, batch: int, channels: int, plane: int, groups: int, eps: float
) -> tuple[Tensor, ...]:
    dtype = _parameter_type(x, weight, bias)
    wide = _dense(x).view(batch, channels, plane)
    out, mean, inverse = wide.new_empty(x.shape), wide.new_empty((batch, groups)), wide.new_empty((batch, groups))
    extension.group_norm(out, mean, inverse, wide, _dense_or_none(weight), _dense_or_none(bias), groups, eps)
    return laid_out_like(out, x), rounded(mean, dtype), rounded(inverse, dtype)


@kernel("native_group_norm_backward")
def group_norm_backward(
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse: Tensor,
    weight: _Optional,
    batch: int,
    channels: int,
    plane: int,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[_Optional, ...]:
    wide = _dense(x).view(batch, channels, plane)
    dx = wide.new_empty(x.shape) if wanted[0] else None
    weight_terms, bias_terms = wide.new_empty((batch, channels)), wide.new_empty((batch, channels))
    extension.group_norm_backward(
        dx,
        weight_terms,
        bias_terms,
        _dense(gradient),
        wide,
        _dense(mean),
        _dense(inverse),
        _dense_or_none(weight),
        groups,
    )
    return (
        None if dx is None else laid_out_like(dx, x),
        _kept(wanted[1], primitives.sum(weight_terms, (0,)), mean.dtype),
        _kept(wanted[2], primitives.sum(bias_terms, (0,)), mean.dtype),
    )


def _by_channel(values: Tensor, x: Tensor) -> Tensor:
    """A dense tensor with the channels on axis 1. If x is channels-last, each position becomes a row of the batch."""
    if memory_format_of(x) is torch.contiguous_format:
        return _dense(values)
    return _dense(values.movedim(1, -1)).view(-1, x.shape[1])


def _shaped_like(result: Tensor, x: Tensor) -> Tensor:
    """Undoes _by_channel."""
    if result.dim() != x.dim():
        result = result.view(x.shape[0], *x.shape[2:], x.shape[1]).movedim(-1, 1)
    return rounded(result, x.dtype)


@kernel("native_batch_norm", "_native_batch_norm_legit")
def batch_norm(
    x: Tensor,
    weight: _Optional,
    bias: _Optional,
    running_mean: _Optional,
    running_var: _Optional,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    if training and x.numel() == 0:
        return NotImplemented
    dtype = _parameter_type(x, weight, bias, running_mean, running_var)
    wide = _by_channel(x, x)
    out, mean, inverse = torch.empty_like(wide), wide.new_empty(x.shape[1]), wide.new_empty(x.shape[1])
    weight, bias, moved_mean, moved_var = map(_dense_or_none, (weight, bias, running_mean, running_var))
    extension.batch_norm(out, mean, inverse, wide, weight, bias, moved_mean, moved_var, training, momentum, eps)
    if not training:
        return _shaped_like(out, x), x.new_empty(0, dtype=dtype), x.new_empty(0, dtype=dtype)
    for running, moved in ((running_mean, moved_mean), (running_var, moved_var)):
        if running is not None and running is not moved:
            running.copy_(moved)
    return _shaped_like(out, x), rounded(mean, dtype), rounded(inverse, dtype)


@kernel("_native_batch_norm_legit.no_stats")
def batch_norm_without_running(x: Tensor, weight: _Optional, bias: _Optional, *settings: Any) -> Any:
    return batch_norm(x, weight, bias, None, None, *settings)


@kernel("native_batch_norm_backward")
def batch_norm_backward(
    gradient: Tensor,
    x: Tensor,
    weight: _Optional,
    running_mean: _Optional,
    running_var: _Optional,
    mean: _Optional,
    inverse: _Optional,
    training: bool,
    eps: float,
    wanted: Sequence[bool],
) -> Any:
    dtype = _parameter_type(x, weight, running_mean, running_var)
    wide = _by_channel(x, x)
    if not training and running_var is not None:
        mean, inverse = running_mean, apply("rsqrt", apply("add", running_var.double(), eps)).to(wide.dtype)
    if mean is None or inverse is None:
        return NotImplemented
    dx = torch.empty_like(wide) if wanted[0] else None
    dw, db = wide.new_empty(x.shape[1]), wide.new_empty(x.shape[1])
    extension.batch_norm_backward(
        dx, dw, db, _by_channel(gradient, x), wide, _dense(mean), _dense(inverse), _dense_or_none(weight), training
    )
    return None if dx is None else _shaped_like(dx, x), _kept(wanted[1], dw, dtype), _kept(wanted[2], db, dtype)
