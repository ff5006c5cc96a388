"""The activations that are composed rather than fused."""

import torch
from torch import Tensor

from samebits.numerics.composing import exp, log1p, require, sigmoid, widening
from samebits.numerics.table import kernel


@kernel("hardsigmoid")
@widening
def hardsigmoid(x: Tensor) -> Tensor:
    return (x + 3).clamp(0, 6) / 6


@kernel("hardsigmoid_backward")
@widening
def hardsigmoid_backward(grad: Tensor, x: Tensor) -> Tensor:
    return torch.where(x.abs() < 3, grad / 6, 0.0)


@kernel("hardswish")
@widening
def hardswish(x: Tensor) -> Tensor:
    return x * (x + 3).clamp(0, 6) / 6


@kernel("hardswish_backward")
@widening
def hardswish_backward(grad: Tensor, x: Tensor) -> Tensor:
    return torch.where(x <= -3, 0.0, torch.where(x < 3, grad * (x / 3 + 0.5), grad))


@kernel("softshrink")
@widening
def softshrink(x: Tensor, threshold: float = 0.5) -> Tensor:
    require(0 <= threshold <= torch.finfo(x.dtype).max)
    return x - x.clamp(-threshold, threshold)


def _halves(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    require(x.size(dim) % 2 == 0)
    half = x.size(dim) // 2
    return x.narrow(dim, 0, half), x.narrow(dim, half, half)


@kernel("glu")
@widening
def glu(x: Tensor, dim: int = -1) -> Tensor:
    values, gates = _halves(x, dim)
    return values * sigmoid(gates)


@kernel("glu_backward")
@widening
def glu_backward(grad: Tensor, x: Tensor, dim: int) -> Tensor:
    values, gates = _halves(x, dim)
    opening = sigmoid(gates)
    passed = grad * opening
    return torch.cat((passed, passed * values * sigmoid(-gates)), dim)


@widening
def _log_sigmoid(x: Tensor) -> Tensor:
    return x.clamp_max(0) - log1p(exp(-x.abs()))


@kernel("log_sigmoid_forward")
def log_sigmoid_forward(x: Tensor) -> tuple[Tensor, Tensor]:
    """The second result is a workspace, which our backward kernel does without."""
    return _log_sigmoid(x), torch.zeros_like(x)


@kernel("log_sigmoid_backward")
@widening
def log_sigmoid_backward(grad: Tensor, x: Tensor, _workspace: Tensor) -> Tensor:
    return grad * sigmoid(-x)
