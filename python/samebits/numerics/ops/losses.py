"""Losses. Each sums its terms in the order of primitives.sum."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from samebits.numerics import primitives
from samebits.numerics.composing import MEAN, NONE, log, log1p, positions, require, widening
from samebits.numerics.table import composite, kernel

_SMALLEST_VARIANCE = 1e-12  # PyTorch's floor for p (1 - p)


def _reduced(terms: Tensor, reduction: int) -> Tensor:
    if reduction == NONE:
        return terms
    total = primitives.sum(terms)
    return total.div_(terms.numel()) if reduction == MEAN else total


def _reduced_with_gradient(terms: Tensor, reduction: int) -> Tensor:
    return terms if reduction == NONE else terms.mean() if reduction == MEAN else terms.sum()


def _share(grad: Tensor, x: Tensor, reduction: int) -> Tensor:
    """The gradient that reaches each term of the loss."""
    return grad / x.numel() if reduction == MEAN else grad


@kernel("mse_loss")
@widening
def mse_loss(x: Tensor, target: Tensor, reduction: int = MEAN) -> Tensor:
    error = x - target
    return _reduced(error * error, reduction)


@kernel("mse_loss_backward")
@widening
def mse_loss_backward(grad: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return (x - target) * (2 * _share(grad, x, reduction))


@kernel("huber_loss")
@widening
def huber_loss(x: Tensor, target: Tensor, reduction: int = MEAN, delta: float = 1.0) -> Tensor:
    require(delta > 0)
    error = (x - target).abs()
    return _reduced(torch.where(error < delta, 0.5 * error * error, delta * (error - 0.5 * delta)), reduction)


@kernel("huber_loss_backward")
@widening
def huber_loss_backward(grad: Tensor, x: Tensor, target: Tensor, reduction: int, delta: float) -> Tensor:
    return (x - target).clamp(-delta, delta) * _share(grad, x, reduction)


@kernel("smooth_l1_loss")
@widening
def smooth_l1_loss(x: Tensor, target: Tensor, reduction: int = MEAN, beta: float = 1.0) -> Tensor:
    require(beta >= 0)
    error = (x - target).abs()
    return _reduced(torch.where(error < beta, 0.5 * error * error / beta, error - 0.5 * beta), reduction)


@kernel("smooth_l1_loss_backward")
@widening
def smooth_l1_loss_backward(grad: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float) -> Tensor:
    return ((x - target) / beta).clamp(-1, 1) * _share(grad, x, reduction)


@kernel("binary_cross_entropy")
def binary_cross_entropy(p: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = MEAN) -> Tensor:
    require(p.is_floating_point() and p.dtype == target.dtype and p.numel() == target.numel())
    dtype, p, target = p.dtype, primitives.widened(p), primitives.widened(target).reshape(p.shape)
    require(((p >= 0) & (p <= 1) & (target >= 0) & (target <= 1)).all())
    terms = (target - 1) * log1p(-p).clamp_min(-100) - target * log(p).clamp_min(-100)
    return primitives.rounded(_reduced(terms if weight is None else terms.mul_(weight), reduction), dtype)


@kernel("binary_cross_entropy_backward")
@widening
def binary_cross_entropy_backward(
    grad: Tensor, p: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = MEAN
) -> Tensor:
    slope = (p - target.reshape(p.shape)) / ((1 - p) * p).clamp_min(_SMALLEST_VARIANCE) * _share(grad, p, reduction)
    return slope if weight is None else slope * weight


@composite("binary_cross_entropy_with_logits")
def binary_cross_entropy_with_logits(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    positive_weight: Tensor | None = None,
    reduction: int = MEAN,
) -> Tensor:
    """PyTorch's own composition differs between its releases."""
    require(x.is_floating_point() and target.is_floating_point() and x.shape == target.shape)
    dtype, x, target = target.dtype, primitives.widened(x), primitives.widened(target)
    positives = target if positive_weight is None else target * positive_weight
    terms = (target - 1) * logsigmoid(-x) - positives * logsigmoid(x)
    if weight is not None:
        terms = terms * weight
    require(terms.shape == x.shape)
    return _reduced_with_gradient(terms, reduction).to(dtype)


def _class_weights(x: Tensor, target: Tensor, weight: Tensor | None, ignored: int) -> tuple[Tensor, Tensor, Tensor]:
    """Returns which targets are not ignored, their classes as an index for `gather`, and their weights."""
    dim = min(x.dim() - 1, 1)
    counted = target != ignored
    classes = target.long() * counted
    working = torch.float32 if x.dtype in primitives.NARROW else x.dtype
    weights = counted.to(working) if weight is None else weight.to(working).take(classes) * counted
    return counted, classes.unsqueeze(dim), weights


def _nll_loss(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int) -> tuple[Tensor, Tensor]:
    dim = min(x.dim() - 1, 1)
    require(x.is_floating_point() and target.shape == x.shape[:dim] + x.shape[dim + 1 :])
    require(weight is None or (weight.shape == (x.size(dim),) and weight.dtype == x.dtype))
    counted, classes, weights = _class_weights(x, target, weight, ignored)
    terms = torch.where(counted, -primitives.widened(x.gather(dim, classes).squeeze(dim)) * weights, 0.0)
    if reduction == NONE and dim:
        return primitives.rounded(terms, x.dtype), x.new_zeros(())
    loss, total_weight = primitives.sum(terms), primitives.sum(weights)
    if reduction == MEAN:
        loss /= total_weight
    return primitives.rounded(loss, x.dtype), primitives.rounded(total_weight, x.dtype)


@kernel("nll_loss_forward")
def nll_loss(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int) -> tuple[Tensor, Tensor]:
    require(x.dim() in (1, 2) and target.dtype in (torch.int64, torch.uint8))
    return _nll_loss(x, target.squeeze(0) if x.dim() == 1 else target, weight, reduction, ignored)


@kernel("nll_loss2d_forward")
def nll_loss2d(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int) -> tuple[Tensor, Tensor]:
    require(x.dim() == 4 and target.dtype in (torch.int64, torch.uint8))
    return _nll_loss(x, target, weight, reduction, ignored)


@kernel("nll_loss_backward", "nll_loss2d_backward")
def nll_loss_backward(
    grad: Tensor, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int, total_weight: Tensor
) -> Tensor:
    dim = min(x.dim() - 1, 1)
    counted, classes, weights = _class_weights(x, target if dim else target.squeeze(0), weight, ignored)
    grad = primitives.widened(grad)
    slopes = torch.where(counted, weights * -(grad / total_weight if reduction == MEAN else grad), 0.0)
    return x.new_zeros(x.shape).scatter_(dim, classes, primitives.rounded(slopes, x.dtype).unsqueeze(dim))


@composite("multi_margin_loss")
def multi_margin_loss(
    x: Tensor, target: Tensor, p: float = 1, margin: float = 1, weight: Tensor | None = None, reduction: int = MEAN
) -> Tensor:
    require(x.is_floating_point() and x.dim() <= 2 and target.dim() <= 1 and p in (1, 2))
    rows, classes = torch.atleast_2d(x), target.reshape(-1, 1)
    require(len(rows) == len(classes) and (weight is None or weight.shape == rows.shape[1:]))
    shortfalls = (margin - rows.gather(1, classes) + rows).relu() * (positions(rows.size(1)) != classes)
    terms = (shortfalls if p == 1 else shortfalls * shortfalls).mean(1)
    if weight is not None:
        terms = terms * weight[classes[:, 0]]
    return _reduced_with_gradient(terms.reshape(target.shape), reduction)


@composite("multilabel_margin_loss")
def multilabel_margin_loss(x: Tensor, target: Tensor, reduction: int = MEAN) -> Tensor:
    require(x.is_floating_point() and x.dim() <= 2 and x.shape == target.shape and (target >= -1).all())
    rows, classes = torch.atleast_2d(x), torch.atleast_2d(target)
    listed = (classes < 0).cumsum(1) == 0  # the first -1 ends a row's classes
    classes = classes * listed
    others = torch.zeros_like(classes).scatter_add_(1, classes, listed.long()) == 0
    shortfalls = (1 - rows.gather(1, classes)[:, :, None] + rows[:, None, :]).relu()
    terms = (shortfalls * (listed[:, :, None] & others[:, None, :])).sum((1, 2)) / rows.size(1)
    return _reduced_with_gradient(terms.reshape(x.shape[:-1]), reduction)
