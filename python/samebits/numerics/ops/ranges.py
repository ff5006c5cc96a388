"""Evenly spaced numbers. PyTorch's kernel checks the arguments and sizes the result, and ours fills it in float64."""

from typing import Any

import torch
from torch import Tensor

from samebits.numerics import primitives
from samebits.numerics.composing import positions, require
from samebits.numerics.dispatch import original
from samebits.numerics.table import EXACT, kernel


def _fill(out: Tensor, values: Tensor) -> Tensor:
    require(not out.is_complex())
    return out.copy_(values.view(out.shape))


@kernel("arange.start_out")
def arange(start: float, end: float, step: float = 1, *, out: Tensor) -> Any:
    if not out.is_floating_point():
        return EXACT
    original("arange.start_out", start, end, step, out=out)
    return _fill(out, primitives.apply("fma", positions(out.numel(), torch.float64), float(step), float(start)))


def _spaced(start: float, end: float, count: int) -> Tensor:
    """Each half is counted from its own end, so both ends are exact."""
    places = positions(count, torch.float64)
    step = (end - start) / max(count - 1, 1)
    return torch.where(places < max(count // 2, 1), start + places * step, end - (count - 1 - places) * step)


@kernel("linspace.out")
def linspace(start: float, end: float, count: int, *, out: Tensor) -> Tensor:
    original("linspace.out", start, end, count, out=out)
    if not out.is_floating_point():
        start, end = int(start), int(end)
    return _fill(out, _spaced(start, end, count))


@kernel("logspace.out")
def logspace(start: float, end: float, count: int, base: float = 10.0, *, out: Tensor) -> Tensor:
    original("logspace.out", start, end, count, base, out=out)
    return _fill(out, primitives.apply("pow", base, _spaced(start, end, count)))
