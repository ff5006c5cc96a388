"""Ops that pick among values, where PyTorch's kernels leave the choice between equal ones open."""

from typing import Any

import torch
from torch import Tensor

from samebits.numerics import primitives
from samebits.numerics.dispatch import original
from samebits.numerics.table import EXACT, Kernel, kernel


def without_negative_zeros(x: Tensor) -> Tensor:
    """In place. Adding +0 changes -0 alone."""
    return primitives.apply("fma", x, 1.0, 0.0, out=x) if x.is_floating_point() else x


def _either_zero(overload: str) -> Kernel:
    """Vector and scalar code choose differently between -0 and +0."""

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
def sort(x: torch.Tensor, *, stable: bool | None, dim: int = -1, descending: bool = False) -> Any:
    return EXACT if stable else original("sort.stable", x, stable=True, dim=dim, descending=descending)
