"""Elementwise functions. Those that the C++ arithmetic lacks are composed in float64."""

import math
from typing import Any

import torch
from torch import Tensor

from samebits.numerics import primitives
from samebits.numerics.composing import (
    atan,
    cos,
    double,
    exp,
    expm1,
    floating_type,
    in_float64,
    log,
    log1p,
    require,
    sin,
    sqrt,
    widening,
)
from samebits.numerics.dispatch import original
from samebits.numerics.table import EXACT, Kernel, kernel

_LOG_2, _LOG_10 = 0.6931471805599453, 2.302585092994046
_HUGE = 1e150  # its square is finite, and adding 1 changes nothing


def _built_in(formula: str) -> Kernel:
    def run(x: Tensor) -> Tensor:
        return primitives.apply(formula, x if x.is_floating_point() else x.to(floating_type(x)))

    return run


for _name in ("exp", "expm1", "log", "log1p", "sin", "cos", "atan", "erf", "erfc", "sqrt", "rsqrt"):
    kernel(_name)(_built_in(_name))


@kernel("pow.Tensor_Scalar")
def power_of_number(x: Tensor, exponent: Any) -> Any:
    dtype = torch.result_type(x, exponent)
    if not dtype.is_floating_point:
        return NotImplemented
    x = primitives.widened(primitives.rounded(x, dtype))
    match exponent:
        case 1:
            result = x.clone()
        case 2:
            result = x * x
        case 3:
            result = x * x * x
        case -1:
            result = x.reciprocal()
        case 0.5:
            result = sqrt(x)
        case -0.5:
            result = primitives.apply("rsqrt", x)
        case _:
            result = primitives.apply("pow", x, float(exponent))
    return primitives.rounded(result, dtype)


@kernel("pow.Tensor_Tensor", "pow.Scalar")
def power(base: Any, exponent: Any) -> Any:
    dtype = torch.result_type(base, exponent)
    if not dtype.is_floating_point:
        return NotImplemented
    return primitives.apply("pow", *(x.to(dtype) if isinstance(x, Tensor) else float(x) for x in (base, exponent)))


@kernel("exp2")
@in_float64
def exp2(x: Tensor) -> Tensor:
    return primitives.apply("pow", 2.0, x)


def _logarithm(x: Tensor, base: float, log_of_base: float) -> Tensor:
    """Exact for powers of the base, since programs round such logarithms down."""
    result = log(x) / log_of_base
    whole = result.round()
    return torch.where(primitives.apply("pow", base, whole) == x, whole, result)


@kernel("log2")
@in_float64
def log2(x: Tensor) -> Tensor:
    return _logarithm(x, 2.0, _LOG_2)


@kernel("log10")
@in_float64
def log10(x: Tensor) -> Tensor:
    return _logarithm(x, 10.0, _LOG_10)


@kernel("tan")
@in_float64
def tan(x: Tensor) -> Tensor:
    return sin(x) / cos(x)


@kernel("asin")
@in_float64
def asin(x: Tensor) -> Tensor:
    return atan(x / sqrt((1 - x) * (1 + x)))


@kernel("acos")
@in_float64
def acos(x: Tensor) -> Tensor:
    return 2 * atan(sqrt((1 - x) / (1 + x)))


@kernel("atan2")
@in_float64
def atan2(y: Tensor, x: Tensor) -> Tensor:
    slope = torch.where(y == 0, torch.where(x.isnan(), x, 0.0), torch.where(y.isinf() & x.isinf(), 1.0, (y / x).abs()))
    angle = atan(slope)
    return torch.where(x.signbit(), math.pi - angle, angle).copysign(y)


@kernel("sinh")
@in_float64
def sinh(x: Tensor) -> Tensor:
    size = x.abs()
    grown, root = expm1(size), exp(size / 2)
    return torch.where(size < 700, (grown + grown / (grown + 1)) / 2, root / 2 * root).copysign(x)


@kernel("cosh")
@in_float64
def cosh(x: Tensor) -> Tensor:
    size = x.abs()
    grown, root = exp(size), exp(size / 2)
    return torch.where(size < 700, (grown + 1 / grown) / 2, root / 2 * root)


@kernel("asinh")
@in_float64
def asinh(x: Tensor) -> Tensor:
    size, square = x.abs(), x * x
    return torch.where(size < _HUGE, log1p(size + square / (1 + sqrt(1 + square))), log(size) + _LOG_2).copysign(x)


@kernel("acosh")
@in_float64
def acosh(x: Tensor) -> Tensor:
    above = x - 1
    return torch.where(x < _HUGE, log1p(above + sqrt(above) * sqrt(x + 1)), log(x) + _LOG_2)


@kernel("atanh")
@in_float64
def atanh(x: Tensor) -> Tensor:
    size = x.abs()
    return (log1p(2 * size / (1 - size)) / 2).copysign(x)


@kernel("sinc")
@in_float64
def sinc(x: Tensor) -> Tensor:
    angle = x * math.pi
    return torch.where(x == 0, 1.0, sin(angle) / angle)


@kernel("hypot")
def hypot(x: Tensor, y: Tensor) -> Tensor:
    dtype = torch.result_type(x, y)
    require(dtype.is_floating_point)
    x, y = double(x).abs(), double(y).abs()
    larger = torch.maximum(x, y)
    ratio = torch.where(larger == 0, 0.0, torch.minimum(x, y) / larger)
    return torch.where(x.isinf() | y.isinf(), math.inf, larger * sqrt(1 + ratio * ratio)).to(dtype)


def log_of_sum(x: Tensor, y: Tensor) -> Tensor:
    """log(exp(x) + exp(y))"""
    gap = torch.where(x == y, 0.0, (x - y).abs())  # equal infinities must not give NaN
    return torch.where(x > y, x, y) + log1p(exp(-gap))


@kernel("logaddexp")
@widening
def logaddexp(x: Tensor, y: Tensor) -> Tensor:
    return log_of_sum(x, y)


@kernel("logaddexp2")
@widening
def logaddexp2(x: Tensor, y: Tensor) -> Tensor:
    return log_of_sum(x.double() * _LOG_2, y.double() * _LOG_2) / _LOG_2


@kernel("xlogy.Tensor")
@in_float64
def xlogy(x: Tensor, y: Tensor) -> Tensor:
    return torch.where((x == 0) & ~y.isnan(), 0.0, x * log(y))


@kernel("special_xlog1py")
@in_float64
def xlog1py(x: Tensor, y: Tensor) -> Tensor:
    return torch.where((x == 0) & ~y.isnan(), 0.0, x * log1p(y))


@kernel("special_entr")
@in_float64
def entropy(x: Tensor) -> Tensor:
    return torch.where(x == 0, 0.0, torch.where(x < 0, -math.inf, -x * log(x)))


@kernel("logit")
def logit(x: Tensor, eps: float | None = None) -> Tensor:
    dtype = floating_type(x)
    x = x.double()
    if eps is not None and eps >= 0:
        x = torch.where(x < eps, eps, x.clamp_max(1 - eps))
    return log(x / (1 - x)).to(dtype)


@kernel("logit_backward")
@widening
def logit_backward(grad: Tensor, x: Tensor, eps: float | None = None) -> Tensor:
    low, outside = (0.0, math.nan) if eps is None or eps < 0 else (eps, 0.0)
    return torch.where((x < low) | (x > 1 - low), outside, grad / (x * (1 - x)))


@kernel("angle")
def angle(x: Tensor) -> Any:
    return atan2(x.imag, x.real) if x.is_complex() else EXACT


def _remainder(overload: str) -> Kernel:
    """Computes in float64: if the quotient overflows, PyTorch's vector code gives NaN and its scalar code does not."""

    def run(x: Any, y: Any) -> Any:
        dtype = torch.result_type(x, y)
        if not dtype.is_floating_point:
            return EXACT
        x, y = double(x).to(dtype).double(), double(y).to(dtype).double()
        require(dtype != torch.float64 or not ((x.abs() * 1e-300 > y.abs()) & (y != 0) & x.isfinite()).any())
        return original(overload, x, y).to(dtype)

    return run


kernel("fmod.Tensor")(_remainder("fmod.Tensor"))
kernel("remainder.Tensor", "remainder.Scalar_Tensor")(_remainder("remainder.Tensor"))
