"""Ops that pick among values, where PyTorch's kernels leave the choice between equal ones open."""

from typing import Any

import torch
from torch import Tensor

from samebits.numerics import primitives
from samebits.numerics.dispatch import original
from samebits.numerics.table import EXACT, Kernel, composite, kernel


def without_negative_zeros(x: Tensor) -> Tensor:
    """Turns -0 into +0 in place, by adding +0, which changes no other value."""
    return primitives.apply("fma", x, 1.0, 0.0, out=x) if x.is_floating_point() else x


def _either_zero(overload: str) -> Kernel:
    """Makes every zero in the result +0, since vector and scalar code choose differently between -0 and +0."""

    def run(*args: Any, **kwargs: Any) -> Any:
        if not any(isinstance(arg, Tensor) and arg.is_floating_point() for arg in args):
            return EXACT
        result = original(overload, *args, **kwargs)
        return tuple(map(without_negative_zeros, result)) if type(result) is tuple else without_negative_zeros(result)

    return run


for _overload in (
    *("max", "min", "amax", "amin", "aminmax", "maximum", "minimum", "fmax", "fmin"),
    *("clamp.Tensor", "clamp_min.Tensor", "clamp_max.Tensor"),
):
    kernel(_overload)(_either_zero(_overload))


@kernel("sort.stable")
def sort(x: Tensor, *, stable: bool | None, dim: int = -1, descending: bool = False) -> Any:
    return EXACT if stable else original("sort.stable", x, stable=True, dim=dim, descending=descending)


def _passing_gradient_at_bounds(name: str) -> Kernel:
    """Of a value that equals its bound, PyTorch 2.10 passes the gradient on and 2.16 does not."""

    def run(x: Tensor, *bounds: float | None) -> Any:
        if not (x.requires_grad and torch.is_grad_enabled()):
            return NotImplemented
        clamped = getattr(x.detach(), name.removesuffix("_"))(*bounds)
        result = torch.where(clamped == x, x, clamped)
        return x.copy_(result) if name.endswith("_") else result

    return run


for _name in ("clamp", "clamp_min", "clamp_max", "clamp_", "clamp_min_", "clamp_max_"):
    composite(_name)(_passing_gradient_at_bounds(_name))
