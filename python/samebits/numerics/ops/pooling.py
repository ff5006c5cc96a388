"""Average pooling, plain and adaptive. PyTorch's max pooling is exact as it is."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from samebits.numerics.layouts import laid_out_like
from samebits.numerics.native import extension
from samebits.numerics.primitives import widened
from samebits.numerics.table import kernel

Sizes = Sequence[int]
Windows = tuple[tuple[int, int, int], ...]  # along one axis: where each begins and ends, and its divisor


@functools.lru_cache(maxsize=256)
def _sliding(size: int, length: int, step: int, pad: int, ceil: bool, counts_pad: bool, divisor: int | None) -> Windows:
    count = (size + 2 * pad - length + (step - 1 if ceil else 0)) // step + 1
    if ceil and (count - 1) * step >= size + pad:
        count -= 1
    if min(count, length, step) < 1 or not 0 <= pad <= length // 2:
        raise ValueError("the window does not fit")
    windows = []
    for start in range(-pad, count * step - pad, step):
        begin, end = max(start, 0), min(start + length, size)
        counted = min(start + length, size + pad) - start if counts_pad else end - begin
        windows.append((begin, end, counted if divisor is None else divisor))
    return tuple(windows)


@functools.lru_cache(maxsize=256)
def _adaptive(size: int, count: int) -> Windows:
    if count < 0:
        raise ValueError("the size of the result is negative")
    bounds = ((index * size // count, -(-(index + 1) * size // count)) for index in range(count))
    return tuple((begin, end, end - begin) for begin, end in bounds)


def _plain_windows(
    sizes: Sizes,
    kernel_size: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> list[Windows]:
    axes = len(sizes)
    given = [list(each) * axes if len(each) == 1 else each for each in (kernel_size, stride or kernel_size, padding)]
    divisors = [None] * axes if divisor_override is None else [divisor_override] + [1] * (axes - 1)
    return [
        _sliding(size, length, step, pad, ceil_mode, count_include_pad, divisor)
        for size, length, step, pad, divisor in zip(sizes, *given, divisors, strict=True)
    ]


def _adaptive_windows(sizes: Sizes, output_size: Sizes) -> list[Windows]:
    return [_adaptive(size, count) for size, count in zip(sizes, output_size, strict=True)]


def _pool(axes: int, windows_of: Callable[..., list[Windows]], x: Tensor, *settings: Any) -> Any:
    if x.dim() - axes not in (1, 2) or 0 in x.shape[-axes - 1 :] or not x.is_floating_point():
        return NotImplemented
    windows = windows_of(x.shape[-axes:], *settings)
    wide = widened(x).contiguous()
    out = wide.new_empty((*x.shape[:-axes], *map(len, windows)))
    extension.average_pool(out, wide, windows)
    return laid_out_like(out, x)


def _spread(axes: int, windows_of: Callable[..., list[Windows]], gradient: Tensor, x: Tensor, *settings: Any) -> Tensor:
    wide = widened(gradient).contiguous()
    out = wide.new_empty(x.shape)
    extension.average_pool_backward(out, wide, windows_of(x.shape[-axes:], *settings))
    return laid_out_like(out, x)


def _spread_adaptively(axes: int, gradient: Tensor, x: Tensor) -> Tensor:
    return _spread(axes, _adaptive_windows, gradient, x, gradient.shape[-axes:])


for _axes in (2, 3):
    kernel(f"avg_pool{_axes}d")(functools.partial(_pool, _axes, _plain_windows))
    kernel(f"avg_pool{_axes}d_backward")(functools.partial(_spread, _axes, _plain_windows))
    kernel(f"_adaptive_avg_pool{_axes}d")(functools.partial(_pool, _axes, _adaptive_windows))
    kernel(f"_adaptive_avg_pool{_axes}d_backward")(functools.partial(_spread_adaptively, _axes))
