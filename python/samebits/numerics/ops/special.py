"""The special functions that initialisers and distributions need, composed in float64."""

import math

import torch
from torch import Tensor

from samebits.numerics.composing import cos, erf, erfc, exp, in_float64, log, polynomial, require, sin, sqrt
from samebits.numerics.table import kernel

_SHIFT = 10  # the asymptotic series reach float64's precision from here on
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B2, B4, B6…
_HALF_LOG_2PI, _LOG_PI, _HALF_SQRT_PI = 0.9189385332046728, 1.1447298858494002, 0.886226925452758


def _reflected(x: Tensor) -> Tensor:
    return torch.where(x < 0, 1 - x, x)


def _angle(x: Tensor) -> Tensor:
    """Pi times the distance from x to the nearest integer, with its sign."""
    return (x - x.round()) * math.pi


@kernel("lgamma")
@in_float64
def lgamma(x: Tensor) -> Tensor:
    z = _reflected(x)
    product = torch.ones_like(z)
    for _ in range(_SHIFT):
        small = z < _SHIFT
        product, z = torch.where(small, product * z, product), z + small
    terms = tuple(b / ((2 * k + 2) * (2 * k + 1)) for k, b in enumerate(_BERNOULLI))
    result = (z - 0.5) * log(z) - z + _HALF_LOG_2PI + polynomial(1 / (z * z), terms) / z - log(product)
    result = torch.where(x < 0, _LOG_PI - log(sin(_angle(x)).abs()) - result, result)
    return torch.where((x == 1) | (x == 2), 0.0, torch.where(x.isinf(), math.inf, result))


@kernel("digamma")
@in_float64
def digamma(x: Tensor) -> Tensor:
    z = _reflected(x)
    steps = torch.zeros_like(z)
    for _ in range(_SHIFT):
        steps, z = steps + 1 / z, z + 1
    inverse_square = 1 / (z * z)
    series = polynomial(inverse_square, tuple(b / (2 * k + 2) for k, b in enumerate(_BERNOULLI))) * inverse_square
    result = log(z) - 0.5 / z - series - steps
    angle = _angle(x)
    return torch.where(x < 0, torch.where(angle == 0, math.nan, result - math.pi * cos(angle) / sin(angle)), result)


@in_float64
def _trigamma(x: Tensor) -> Tensor:
    z = _reflected(x)
    steps = torch.zeros_like(z)
    for _ in range(_SHIFT):
        steps, z = steps + 1 / (z * z), z + 1
    inverse_square = 1 / (z * z)
    result = steps + (1 + 0.5 / z + polynomial(inverse_square, _BERNOULLI) * inverse_square) / z
    cosecant = math.pi / sin(_angle(x))
    return torch.where(x < 0, cosecant * cosecant - result, result)


@kernel("polygamma")
def polygamma(order: int, x: Tensor) -> Tensor:
    require(order in (0, 1))
    return _trigamma(x) if order else digamma(x)


def _inverse_error_function(y: Tensor, complement: Tensor) -> Tensor:
    """erfinv(y) for y in [0, 1], given `complement` = 1 - y. Winitzki's approximation, then Halley's method."""
    logarithm = log(complement * (1 + y))
    middle = 2 / (math.pi * 0.147) + logarithm / 2
    x = torch.where(y < 0.01, y * _HALF_SQRT_PI, sqrt(sqrt(middle * middle - logarithm / 0.147) - middle))
    for _ in range(3):
        step = torch.where(y < 0.5, erf(x) - y, complement - erfc(x)) * _HALF_SQRT_PI * exp(x * x)
        x = x - step / (1 + x * step)
    return torch.where(complement == 0, math.inf, x)


@kernel("erfinv")
@in_float64
def erfinv(y: Tensor) -> Tensor:
    size = y.abs()
    return _inverse_error_function(size, 1 - size).copysign(y)


@kernel("special_ndtri")
@in_float64
def ndtri(p: Tensor) -> Tensor:
    centred = 2 * p - 1
    return (math.sqrt(2) * _inverse_error_function(centred.abs(), 2 * torch.minimum(p, 1 - p))).copysign(centred)
