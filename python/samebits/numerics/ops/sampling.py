"""Samplers.

Each draw takes 128 bits from PyTorch's generator, so seeds and saved states work as usual. Those bits select a Philox
stream, whose elements fill the result in row-major order.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.numerics import primitives
from samebits.numerics.composing import exp, log, log1p, require, sqrt
from samebits.numerics.ops.maths import tan
from samebits.numerics.ops.special import lgamma
from samebits.numerics.table import EXACT, kernel

_MOST_CLASSES = 1 << 24
_SMALL_RATE = 10  # below this rate, a Poisson sample is drawn by counting arrivals


def _key(generator: Any) -> list[int]:
    key: list[int] = torch.empty(2, dtype=torch.int64, device="cpu").random_(generator=generator).tolist()
    return key


def _draw(distribution: str, shape: Sequence[int], dtype: torch.dtype, generator: Any, p: float = 0.0) -> Tensor:
    """In float64 or else float32. An empty draw leaves the generator alone."""
    working = torch.float64 if dtype == torch.float64 else torch.float32
    return primitives.draw(distribution, shape, working, _key(generator) if all(shape) else (0, 0), p)


def _uniforms(x: Tensor, generator: Any) -> Tensor:
    return _draw("uniform", x.shape, torch.float64, generator)


@kernel("uniform_")
def uniform(x: Tensor, low: float = 0.0, high: float = 1.0, *, generator: Any = None) -> Tensor:
    limit = torch.finfo(x.dtype).max
    require(x.is_floating_point() and -limit <= low <= high <= limit and high - low <= limit)
    values = _draw("uniform", x.shape, x.dtype, generator)
    if (low, high) == (0, 1) and values.dtype == x.dtype:
        return x.copy_(values)
    x.copy_(primitives.apply("fma", values, high - low, low, out=values))
    return x.masked_fill_(x == high, low)  # rounding must not reach the excluded end


@kernel("normal_")
def normal(x: Tensor, mean: float = 0.0, deviation: float = 1.0, *, generator: Any = None) -> Tensor:
    require(x.is_floating_point() and deviation >= 0)
    values = _draw("normal", x.shape, x.dtype, generator)
    return x.copy_(
        values if (mean, deviation) == (0, 1) else primitives.apply("fma", values, deviation, mean, out=values)
    )


@kernel("normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor")
def normal_around(mean: Any, deviation: Any = 1.0, *, generator: Any = None) -> Tensor:
    tensors = [operand for operand in (mean, deviation) if isinstance(operand, Tensor)]
    dtype = tensors[0].dtype
    require(dtype.is_floating_point and torch.as_tensor(deviation >= 0).all())
    values = _draw("normal", torch.broadcast_tensors(*tensors)[0].shape, dtype, generator)
    return primitives.rounded(primitives.apply("fma", values, deviation, mean, out=values), dtype)


@kernel("bernoulli_.float")
def bernoulli(x: Tensor, p: float = 0.5, *, generator: Any = None) -> Tensor:
    require(0 <= p <= 1)
    return x.copy_(_draw("bernoulli", x.shape, torch.float32, generator, p))


@kernel("bernoulli_.Tensor")
def bernoulli_each(x: Tensor, p: Tensor, *, generator: Any = None) -> Tensor:
    require(p.is_floating_point() and ((p >= 0) & (p <= 1)).all())
    return x.copy_(_draw("uniform", x.shape, p.dtype, generator) < p.expand_as(x))


@kernel("bernoulli.out")
def bernoulli_into(p: Tensor, *, generator: Any = None, out: Tensor) -> Tensor:
    return bernoulli_each(out.resize_(p.shape), p, generator=generator)


@kernel("exponential_")
def exponential(x: Tensor, rate: float = 1.0, *, generator: Any = None) -> Tensor:
    require(x.is_floating_point() and rate > 0)
    return x.copy_(log1p(-_uniforms(x, generator)) / -rate)


@kernel("cauchy_")
def cauchy(x: Tensor, median: float = 0.0, scale: float = 1.0, *, generator: Any = None) -> Tensor:
    require(x.is_floating_point() and scale > 0)
    return x.copy_(median + scale * tan((_uniforms(x, generator) - 0.5) * math.pi))


@kernel("log_normal_")
def log_normal(x: Tensor, mean: float = 1.0, deviation: float = 2.0, *, generator: Any = None) -> Tensor:
    require(x.is_floating_point() and deviation > 0)
    return x.copy_(exp(mean + deviation * _draw("normal", x.shape, torch.float64, generator)))


@kernel("geometric_")
def geometric(x: Tensor, p: float, *, generator: Any = None) -> Tensor:
    require(0 < p < 1 and not x.is_complex())
    failure = log1p(torch.tensor(-p, dtype=torch.float64, device="cpu"))
    return x.copy_((log1p(-_uniforms(x, generator)) / failure).floor() + 1)


@kernel("multinomial")
def multinomial(weights: Tensor, count: int, replacement: bool = False, *, generator: Any = None) -> Tensor:
    require(weights.is_floating_point() and weights.dim() in (1, 2) and count > 0)
    require(0 < weights.size(-1) <= _MOST_CLASSES and (replacement or count <= weights.size(-1)))
    weights = weights.double()
    bounds = primitives.cumsum(weights, -1)
    totals = bounds[..., -1:]
    require((weights >= 0).all() and ((totals > 0) & (totals < math.inf)).all())
    if replacement or count == 1:
        points = _draw("uniform", (*weights.shape[:-1], count), torch.float64, generator)
        return torch.searchsorted(bounds / totals, points, right=True)
    # Without replacement: give each class an exponential waiting time, and take the shortest ones.
    waits = -log1p(-_uniforms(weights, generator)) / weights
    return waits.argsort(dim=-1, stable=True)[..., :count].contiguous()


@kernel("rrelu_with_noise")
def rrelu(
    x: Tensor, noise: Tensor, low: float = 1 / 8, high: float = 1 / 3, training: bool = False, generator: Any = None
) -> Any:
    if not training:
        return EXACT
    slopes = uniform(torch.empty_like(x), low, high, generator=generator)
    return x * noise.copy_(torch.where(x <= 0, slopes, 1.0))


@kernel("rrelu_with_noise_")
def rrelu_in_place(x: Tensor, *args: Any) -> Any:
    result = rrelu(x, *args)
    return result if result is EXACT else x.copy_(result)


def _by_rejection(like: Tensor, propose: Callable[[], tuple[Tensor, Tensor]]) -> Tensor:
    """Each element keeps the first proposal that was accepted."""
    values, accepted = torch.zeros_like(like), torch.zeros_like(like, dtype=torch.bool)
    while not accepted.all():
        proposed, good = propose()
        values, accepted = torch.where(accepted, values, proposed), accepted | good
    return values


def _gammas(shape: Tensor, generator: Any) -> Tensor:
    """By Marsaglia and Tsang's method (2000), in float64."""
    require(shape.is_floating_point() and ((shape >= 0) & (shape < math.inf)).all())
    shape = shape.double()
    small = shape < 1
    d = shape + small - 1 / 3

    def propose() -> tuple[Tensor, Tensor]:
        x = _draw("normal", shape.shape, torch.float64, generator)
        root = 1 + x / sqrt(9 * d)
        v = root * root * root
        return d * v, log1p(-_uniforms(shape, generator)) < x * x / 2 + d * (1 - v + log(v))

    values = _by_rejection(shape, propose)
    return torch.where(small, values * primitives.apply("pow", 1 - _uniforms(shape, generator), 1 / shape), values)


@kernel("_standard_gamma")
def gamma(shape: Tensor, generator: Any = None) -> Tensor:
    return _gammas(shape, generator).to(shape.dtype).clamp_min(torch.finfo(shape.dtype).tiny)


@kernel("_sample_dirichlet")
def dirichlet(concentration: Tensor, generator: Any = None) -> Tensor:
    parts = _gammas(concentration, generator).clamp_min(torch.finfo(torch.float64).tiny)
    limits = torch.finfo(concentration.dtype)
    return (parts / primitives.sum(parts, (-1,), True)).to(concentration.dtype).clamp(limits.tiny, 1 - limits.eps / 2)


def _small_poissons(rate: Tensor, generator: Any) -> Tensor:
    """Counts the arrivals within one unit of time."""
    counts, waited = torch.zeros_like(rate), torch.zeros_like(rate)
    while True:
        waited = waited - log1p(-_uniforms(rate, generator))
        arrived = waited < rate
        if not arrived.any():
            return counts
        counts += arrived


def _large_poissons(rate: Tensor, generator: Any) -> Tensor:
    """By Hörmann's transformed rejection (1993)."""
    b = 0.931 + 2.53 * sqrt(rate)
    a, scale = -0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4)

    def propose() -> tuple[Tensor, Tensor]:
        u, v = _uniforms(rate, generator) - 0.5, _uniforms(rate, generator)
        edge = 0.5 - u.abs()
        count = ((2 * a / edge + b) * u + rate + 0.43).floor()
        density = count * log(rate) - rate - lgamma(count + 1)
        return count, (count >= 0) & (log(v * scale / (a / (edge * edge) + b)) <= density)

    return _by_rejection(rate, propose)


@kernel("poisson")
def poisson(rate: Tensor, generator: Any = None) -> Tensor:
    require(rate.is_floating_point() and ((rate >= 0) & (rate < 1e12)).all())
    counts = rate.to(torch.float64, copy=True)
    small = counts < _SMALL_RATE
    counts[small], counts[~small] = (
        _small_poissons(counts[small], generator),
        _large_poissons(counts[~small], generator),
    )
    return counts.to(rate.dtype)
