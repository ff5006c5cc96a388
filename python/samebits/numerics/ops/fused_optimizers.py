"""The optimizers' `fused=True` steps, composed of the ops that their plain steps use."""

import math
from collections.abc import Iterator
from typing import Any

from torch import Tensor

from samebits.numerics.table import kernel


def _gradients(grads: list[Tensor], maximize: bool, grad_scale: Any = None, found_inf: Any = None) -> Iterator[Tensor]:
    """Yields the unscaled gradients, or none if a gradient scaler has found an overflow."""
    if found_inf is None or not found_inf.item():
        for grad in grads:
            if grad_scale is not None:
                grad.div_(grad_scale)
            yield -grad if maximize else grad


def _power(base: float, exponent: int) -> float:
    """By squaring, since the C library's pow may differ between machines."""
    result = 1.0
    while exponent:
        if exponent & 1:
            result *= base
        base, exponent = base * base, exponent >> 1
    return result


def _adam(
    decoupled: bool,
    parameters: list[Tensor],
    grads: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    largest_squares: list[Tensor],
    steps: list[Tensor],
    *,
    lr: Any,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    **scaling: Any,
) -> None:
    rate = float(lr)
    for at, grad in enumerate(_gradients(grads, **scaling)):
        parameter, square, step = parameters[at], squares[at], int(steps[at].item())
        if weight_decay and decoupled:
            parameter.mul_(1 - rate * weight_decay)
        elif weight_decay:
            grad = grad.add(parameter, alpha=weight_decay)
        means[at].lerp_(grad, 1 - beta1)
        square.mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
        if amsgrad:
            square = largest_squares[at].clamp_min_(square)
        spread = square.sqrt().div_(math.sqrt(1 - _power(beta2, step))).add_(eps)
        parameter.addcdiv_(means[at], spread, value=-rate / (1 - _power(beta1, step)))


@kernel("_fused_adam_", "_fused_adam_.tensor_lr")
def adam(*args: Any, **kwargs: Any) -> None:
    _adam(False, *args, **kwargs)


@kernel("_fused_adamw_", "_fused_adamw_.tensor_lr")
def adamw(*args: Any, **kwargs: Any) -> None:
    _adam(True, *args, **kwargs)


@kernel("_fused_sgd_", "_fused_sgd_.tensor_lr")
def sgd(
    parameters: list[Tensor],
    grads: list[Tensor],
    velocities: list[Tensor],
    *,
    weight_decay: float,
    momentum: float,
    lr: Any,
    dampening: float,
    nesterov: bool,
    is_first_step: bool,
    **scaling: Any,
) -> None:
    for at, grad in enumerate(_gradients(grads, **scaling)):
        if weight_decay:
            grad = grad.add(parameters[at], alpha=weight_decay)
        if momentum:
            velocity = velocities[at]
            if is_first_step:
                velocity.copy_(grad)
            else:
                velocity.mul_(momentum).add_(grad, alpha=1 - dampening)
            grad = grad.add(velocity, alpha=momentum) if nesterov else velocity
        parameters[at].add_(grad, alpha=-float(lr))


@kernel("_fused_adagrad_", "_fused_adagrad_.tensor_lr")
def adagrad(
    parameters: list[Tensor],
    grads: list[Tensor],
    squares: list[Tensor],
    steps: list[Tensor],
    *,
    lr: Any,
    lr_decay: float,
    weight_decay: float,
    eps: float,
    **scaling: Any,
) -> None:
    for at, grad in enumerate(_gradients(grads, **scaling)):
        if weight_decay:
            grad = grad.add(parameters[at], alpha=weight_decay)
        spread = squares[at].addcmul_(grad, grad).sqrt().add_(eps)
        parameters[at].addcdiv_(grad, spread, value=-float(lr) / (1 + (steps[at].item() - 1) * lr_decay))
