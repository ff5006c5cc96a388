"""What the composed kernels share: PyTorch's rules for types, and short names for our maths."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits.numerics import primitives
from samebits.numerics.table import Kernel

NONE, MEAN, SUM = 0, 1, 2  # a loss's reduction

exp, expm1, log, log1p, sqrt, sin, cos, atan, erf, erfc, sigmoid = (
    functools.partial(primitives.apply, name)
    for name in ("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "atan", "erf", "erfc", "sigmoid")
)


def require(condition: object) -> None:
    """Leaves the call to PyTorch unless `condition` holds. PyTorch raises its own error, or voids the promise."""
    if not condition:
        raise NotImplementedError


def floating_type(*operands: Any) -> torch.dtype:
    """The dtype of a mathematical function's result. Integer operands give the default dtype."""
    dtype = torch.result_type(*operands) if len(operands) > 1 else operands[0].dtype
    require(not dtype.is_complex)
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


def double(operand: Any) -> Tensor:
    return operand.double() if isinstance(operand, Tensor) else torch.tensor(operand, dtype=torch.float64, device="cpu")


def in_float64(formula: Callable[..., Tensor]) -> Kernel:
    """Makes a kernel from a formula of one or two operands, which is computed in float64 and rounded once."""

    @functools.wraps(formula)
    def run(*operands: Any) -> Tensor:
        dtype = floating_type(*operands)
        return formula(*map(double, operands)).to(dtype)

    return run


def widening(formula: Callable[..., Tensor]) -> Kernel:
    """Makes a kernel for floating-point tensors, which computes float16 and bfloat16 in float32."""

    @functools.wraps(formula)
    def run(*args: Any, **kwargs: Any) -> Tensor:
        dtype = functools.reduce(torch.promote_types, (arg.dtype for arg in args if isinstance(arg, Tensor)))
        require(dtype.is_floating_point)
        working = torch.float32 if dtype in primitives.NARROW else dtype
        widened = (primitives.rounded(arg, working) if isinstance(arg, Tensor) else arg for arg in args)
        return primitives.rounded(formula(*widened, **kwargs), dtype)

    return run


def polynomial(x: Tensor, coefficients: tuple[float, ...]) -> Tensor:
    """By Horner's rule with fused multiply-adds. The constant term comes first."""
    total = torch.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        primitives.apply("fma", total, x, coefficient, out=total)
    return total


def axis(x: Tensor, dim: int) -> int:
    rank = max(x.dim(), 1)
    require(-rank <= dim < rank)
    return dim % rank


def positions(count: int, dtype: torch.dtype = torch.int64) -> Tensor:
    return torch.arange(count, device="cpu").to(dtype)
