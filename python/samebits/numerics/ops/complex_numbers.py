"""Products of complex numbers, as rotary position embeddings use them. Other complex arithmetic voids the promise.

`mul` and similar ops are exact for real numbers and very common. To keep them fast, they are intercepted only once a
program has made complex numbers from real ones.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from samebits.numerics import dispatch
from samebits.numerics.composing import cos, require, sin
from samebits.numerics.table import EXACT, kernel


def _is_complex(operand: Any) -> bool:
    return operand.is_complex() if isinstance(operand, Tensor) else isinstance(operand, complex)


def _multiply(x: Any, y: Any) -> Any:
    if not (_is_complex(x) or _is_complex(y)):
        return EXACT
    dtype = torch.result_type(x, y)
    x, y = (torch.as_tensor(factor, dtype=dtype, device="cpu") for factor in (x, y))
    return torch.complex(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)


def _real_only(*operands: Any) -> Any:
    return NotImplemented if any(map(_is_complex, operands)) else EXACT


@functools.cache
def _expect_complex_numbers() -> None:
    dispatch.add_kernels(
        {"mul.Tensor": _multiply} | dict.fromkeys(("div.Tensor", "reciprocal", "abs", "sgn"), _real_only)
    )


@kernel("view_as_complex")
def view_as_complex(_pairs: Tensor) -> Any:
    _expect_complex_numbers()
    return EXACT


@kernel("complex")
def from_parts(real: Tensor, imaginary: Tensor) -> Tensor:
    require(real.dtype == imaginary.dtype)
    return torch.view_as_complex(torch.stack(torch.broadcast_tensors(real, imaginary), -1))


@kernel("polar")
def polar(size: Tensor, angle: Tensor) -> Tensor:
    require(size.dtype == angle.dtype and size.dtype in (torch.float32, torch.float64))
    return from_parts(size * cos(angle), size * sin(angle))


@kernel("view_as_real")
def view_as_real(_numbers: Tensor) -> Any:
    """Voids the promise if complex ops are not intercepted yet, since these numbers may have been multiplied unseen."""
    return EXACT if _expect_complex_numbers.cache_info().currsize else NotImplemented
