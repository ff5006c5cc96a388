"""Summarises a tensor in a few numbers, by which `diff` compares two runs. See FlowInput in audit/trace/events.h."""

import functools
from typing import Any

import torch

from samebits.adapters.torch import tensors

_SUMS = 16
_PERIOD = _SUMS * 4099  # 4099 is prime, so that reordering whole rows changes the sums
_LINEAR_UP_TO = 64.0
_LARGEST = torch.finfo(torch.float32).max  # infinity is clamped to this, since masks use either
_NAN = 8192.0  # stands for NaN; larger than any compressed number


@functools.cache
def _signs() -> Any:
    """Pseudo-random signs, made with integer arithmetic so that every release of PyTorch gives the same."""
    index = torch.arange(1, _PERIOD + 1, dtype=torch.int64, device="cpu")
    mixed = index * 48271 % 2147483647
    return (mixed * mixed % 2147483647 >> 12 & 1).to(torch.float64) * 2 - 1


def _compressed(tensor: Any) -> Any:
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    flat = tensor.to("cpu", torch.float64).reshape(-1)
    if not flat.numel() or flat.abs().max().item() <= _LINEAR_UP_TO:
        return flat
    magnitude = flat.abs().clamp(max=_LARGEST)
    large = (1 + (magnitude / _LINEAR_UP_TO).log()) * _LINEAR_UP_TO * flat.sign()
    return torch.where(magnitude > _LINEAR_UP_TO, large, flat).nan_to_num(_NAN)


def _sketch(flat: Any) -> list[float]:
    period = _PERIOD if flat.numel() > _PERIOD else _SUMS
    if missing := -flat.numel() % period:
        flat = torch.constant_pad_nd(flat, (0, missing))
    if period == _PERIOD:
        flat = flat.view(-1, _PERIOD).sum(0)
    return list((flat * _signs()[: flat.numel()]).view(-1, _SUMS).sum(0).tolist())


def summarize(tensor: Any, precise: Any) -> dict[str, Any]:
    own = _compressed(tensor)
    best = own if precise is None else _compressed(precise)
    return {
        "value": tensors.value(tensor),
        "sketch": _sketch(best),
        "size": torch.linalg.vector_norm(best).item(),
        "total": best.sum().item(),
        "error": 0.0 if precise is None else torch.linalg.vector_norm(own - best).item(),
    }
