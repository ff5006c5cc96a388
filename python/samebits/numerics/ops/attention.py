"""Scaled dot-product attention. PyTorch picks a fused kernel or a composition, and our two give the same bits."""

import math
from typing import Any

import torch
from torch import Tensor

from samebits.numerics.native import extension
from samebits.numerics.primitives import rounded, widened
from samebits.numerics.table import composite, kernel


def _scale(query: Tensor, given: float | None) -> float:
    return 1 / math.sqrt(query.shape[-1]) if given is None else given


def _by_position(like: Tensor, shape: Any) -> Tensor:
    """An empty [batch, heads, positions, ...] tensor with each position's heads adjacent, as PyTorch lays it out."""
    return like.new_empty((shape[0], shape[2], shape[1], *shape[3:])).transpose(1, 2)


@kernel("_scaled_dot_product_flash_attention_for_cpu")
def fused_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Any:
    if dropout_p or not query.dtype == key.dtype == value.dtype:
        return NotImplemented
    q, k, v = widened(query), widened(key), widened(value)
    mask = None if attn_mask is None else rounded(attn_mask, q.dtype)
    out, log_totals = torch.empty_like(q), _by_position(q, q.shape[:3])
    extension.attention(out, log_totals, q, k, v, mask, is_causal, _scale(q, scale))
    return rounded(out, query.dtype), log_totals


@kernel("_scaled_dot_product_flash_attention_for_cpu_backward")
def fused_attention_backward(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    log_totals: Tensor,
    _dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    q, k, v = widened(query), widened(key), widened(value)
    mask = None if attn_mask is None else rounded(attn_mask, q.dtype)
    dq, dk, dv = (_by_position(x, x.shape) for x in (q, k, v))
    extension.attention_backward(
        dq, dk, dv, widened(gradient), widened(out), log_totals, q, k, v, mask, is_causal, _scale(q, scale)
    )
    return tuple(rounded(x, query.dtype) for x in (dq, dk, dv))


@composite("_scaled_dot_product_attention_math")
def composed_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    dropout_mask: Tensor | None = None,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """Scales the scores, as the fused kernel does. PyTorch's composition scales the queries and the keys."""
    unusual = query.is_nested or dropout_mask is not None or query.shape[-1] == 0
    if unusual or (attn_mask is not None and (is_causal or attn_mask.dtype is torch.bool)):
        return NotImplemented
    q, k, v = widened(query), widened(key), widened(value)
    if enable_gqa and not q.shape[-3] == k.shape[-3] == v.shape[-3]:
        if q.shape[-3] % k.shape[-3] or q.shape[-3] % v.shape[-3]:
            return NotImplemented
        k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = (q @ k.mT).mul_(_scale(q, scale))
    if is_causal:
        scores.masked_fill_(torch.ones(scores.shape[-2:], dtype=torch.bool, device="cpu").triu_(1), -math.inf)
    elif attn_mask is not None:
        scores.add_(attn_mask)
    weights = torch._safe_softmax(scores, -1)
    if dropout_p > 0:
        weights = torch.dropout(weights, dropout_p, True)
    return rounded(weights @ v, query.dtype), rounded(weights, query.dtype)
