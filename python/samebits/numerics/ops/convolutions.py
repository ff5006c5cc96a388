"""Convolutions in one to three dimensions, plain or transposed, and their gradients."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.numerics import primitives
from samebits.numerics.layouts import memory_format_of
from samebits.numerics.native import extension
from samebits.numerics.primitives import rounded, widened
from samebits.numerics.table import kernel

Sizes = Sequence[int]


def _for_each_axis(x: Tensor, *values: Sizes) -> list[Sizes]:
    return [list(each) * (x.dim() - 2) if len(each) == 1 else each for each in values]


def _empty(shape: Sizes, x: Tensor, weight: Tensor) -> Tensor:
    return torch.empty(shape, dtype=x.dtype, device="cpu", memory_format=memory_format_of(x, weight))


@kernel("convolution", "_convolution")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
    *_backend_flags: bool,
) -> Any:
    if not x.is_floating_point() or x.dtype is not weight.dtype or 0 in x.shape[1:] or weight.numel() == 0:
        return NotImplemented
    if bias is not None and (bias.dtype is not x.dtype or bias.dim() != 1):
        return NotImplemented
    stride, padding, dilation, output_padding = _for_each_axis(x, stride, padding, dilation, output_padding)
    axes = list(zip(x.shape[2:], weight.shape[2:], stride, padding, dilation, output_padding, strict=True))
    if transposed:
        if not all(0 <= extra < max(s, d) for _, _, s, _, d, extra in axes):
            return NotImplemented
        sizes = [(n - 1) * s - 2 * p + d * (k - 1) + extra + 1 for n, k, s, p, d, extra in axes]
    else:
        sizes = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d, _ in axes]
    if min(sizes) < 1:
        return NotImplemented
    wide = widened(x)
    out = _empty((x.shape[0], weight.shape[1] * groups if transposed else weight.shape[0], *sizes), wide, weight)
    convolve = extension.convolve_transposed if transposed else extension.convolve
    bias = None if bias is None else widened(bias).contiguous()
    convolve(out, wide, widened(weight), bias, (stride, padding, dilation, groups))
    return rounded(out, x.dtype)


@kernel("convolution_backward")
def convolution_backward(
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    _bias_sizes: Sizes | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    _output_padding: Sizes,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    dtype = x.dtype
    gradient, x, weight = widened(gradient), widened(x), widened(weight)
    stride, padding, dilation = _for_each_axis(x, stride, padding, dilation)
    sliding = stride, padding, dilation, groups
    x_gradient = weight_gradient = bias_gradient = None
    if wanted[0]:
        x_gradient = _empty(x.shape, x, weight)
        convolve = extension.convolve if transposed else extension.convolve_transposed
        convolve(x_gradient, gradient, weight, None, sliding)
    if wanted[1]:
        weight_gradient = torch.empty_like(weight)
        inputs, outputs = (gradient, x) if transposed else (x, gradient)
        extension.convolve_for_weight(weight_gradient, inputs, outputs, sliding)
    if wanted[2]:
        bias_gradient = primitives.sum(primitives.sum(gradient, range(2, gradient.dim())), (0,))
    return tuple(
        None if each is None else rounded(each, dtype) for each in (x_gradient, weight_gradient, bias_gradient)
    )
