"""Products of matrices and vectors.

Each element is summed in one fixed order along the shared axis, so a row's result does not depend on its batch.
"""

from typing import Any

import torch
from torch import Tensor

from samebits.numerics.primitives import NARROW, apply, matmul, rounded, widened
from samebits.numerics.table import composite, kernel


def _are(rank: int, a: Tensor, b: Tensor) -> bool:
    return bool(a.dim() == b.dim() == rank and a.is_floating_point())


def _scaled_sum(added: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Any:
    """beta * added + alpha * (a @ b). With beta = 0, a NaN in `added` does not count."""
    if beta == 1 and alpha == 1:
        return matmul(a, b, added)
    if not added.dtype == a.dtype == b.dtype:
        return NotImplemented
    product = matmul(widened(a), widened(b))
    added = widened(added).expand(product.shape)
    if alpha == 0:
        product.zero_()
    return rounded(apply("fma", product, alpha, added * beta if beta else 0.0, out=product), a.dtype)


@kernel("mm")
def mm(a: Tensor, b: Tensor) -> Any:
    return matmul(a, b) if _are(2, a, b) else NotImplemented


@kernel("bmm")
def bmm(a: Tensor, b: Tensor) -> Any:
    return matmul(a, b) if _are(3, a, b) else NotImplemented


@kernel("addmm")
def addmm(added: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Any:
    return _scaled_sum(added, a, b, beta, alpha) if _are(2, a, b) else NotImplemented


@kernel("baddbmm")
def baddbmm(added: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Any:
    return _scaled_sum(added, a, b, beta, alpha) if _are(3, a, b) else NotImplemented


@kernel("addbmm")
def addbmm(added: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Any:
    if not _are(3, a, b) or a.shape[0] != b.shape[0] or a.shape[2] != b.shape[1]:
        return NotImplemented
    return _scaled_sum(added, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta, alpha)


@kernel("mv")
def mv(a: Tensor, x: Tensor) -> Any:
    row = x.unsqueeze(0)
    return matmul(row, a.t()).squeeze_(0) if _are(2, a, row) else NotImplemented


@kernel("addmv")
def addmv(added: Tensor, a: Tensor, x: Tensor, *, beta: float = 1, alpha: float = 1) -> Any:
    row = x.unsqueeze(0)
    result = addmm(added, row, a.t(), beta=beta, alpha=alpha) if added.dim() < 2 else NotImplemented
    return result if result is NotImplemented else result.squeeze_(0)


@kernel("dot", "vdot")
def dot(x: Tensor, y: Tensor) -> Any:
    return matmul(x.unsqueeze(0), y.unsqueeze(1)).squeeze_() if _are(1, x, y) else NotImplemented


@composite("linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    """Adds the bias before rounding to 16 bits. PyTorch's order depends on x's layout, and so on the batch."""
    if x.dtype not in NARROW or bias is None or bias.dim() != 1 or weight.dim() != 2:
        return NotImplemented
    if x.is_nested or x.layout != torch.strided or x.dim() == 2 or x.numel() == 0:
        return NotImplemented
    return torch.addmm(bias, x.reshape(-1, x.shape[-1]), weight.t()).view(*x.shape[:-1], weight.shape[0])
