"""The activations that have formulas of their own in ops/nn/formulas.h, and their gradients."""

from typing import Any

import torch
from torch import Tensor

from samebits.numerics.primitives import apply, rounded, widened
from samebits.numerics.table import kernel

_GELU = {"none": "gelu", "tanh": "gelu_tanh"}


def _as_float(x: Tensor) -> Tensor:
    return x if x.is_floating_point() or x.is_complex() else x.to(torch.get_default_dtype())


def _backward(formula: str, gradient: Tensor, x: Tensor, *parameters: float) -> Tensor:
    if gradient.dtype is not x.dtype:
        gradient = gradient.to(torch.result_type(gradient, x))
    return apply(formula, gradient, x, *parameters)


@kernel("sigmoid")
def sigmoid(x: Tensor) -> Tensor:
    return apply("sigmoid", _as_float(x))


@kernel("sigmoid_backward")
def sigmoid_backward(gradient: Tensor, y: Tensor) -> Tensor:
    return _backward("sigmoid_backward", gradient, y)


@kernel("tanh")
def tanh(x: Tensor) -> Tensor:
    return apply("tanh", _as_float(x))


@kernel("tanh_backward")
def tanh_backward(gradient: Tensor, y: Tensor) -> Tensor:
    return _backward("tanh_backward", gradient, y)


@kernel("gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return apply(_GELU[approximate], x)


@kernel("gelu_backward")
def gelu_backward(gradient: Tensor, x: Tensor, *, approximate: str = "none") -> Tensor:
    return _backward(_GELU[approximate] + "_backward", gradient, x)


@kernel("silu")
def silu(x: Tensor) -> Tensor:
    return apply("silu", x)


@kernel("silu_")
def silu_(x: Tensor) -> Tensor:
    return apply("silu", x, out=x)


@kernel("silu_backward")
def silu_backward(gradient: Tensor, x: Tensor) -> Tensor:
    return _backward("silu_backward", gradient, x)


@kernel("mish")
def mish(x: Tensor) -> Tensor:
    return apply("mish", x)


@kernel("mish_backward")
def mish_backward(gradient: Tensor, x: Tensor) -> Tensor:
    return _backward("mish_backward", gradient, x)


@kernel("softplus")
def softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    return apply("softplus", x, beta, threshold)


@kernel("softplus_backward")
def softplus_backward(gradient: Tensor, x: Tensor, beta: float, threshold: float) -> Tensor:
    return _backward("softplus_backward", gradient, x, beta, threshold)


@kernel("elu")
def elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return apply("elu", x, alpha * scale, scale, input_scale)


@kernel("elu_backward")
def elu_backward(gradient: Tensor, alpha: float, scale: float, input_scale: float, is_result: bool, x: Tensor) -> Any:
    if is_result and alpha < 0:
        return NotImplemented
    wide = widened(x)
    curve = apply("add", wide, alpha * scale) if is_result else apply("exp", wide * input_scale) * (alpha * scale)
    return rounded(widened(gradient) * torch.where(wide <= 0, curve * input_scale, scale), gradient.dtype)
