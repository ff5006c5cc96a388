"""Initialisers whose method differs between PyTorch's releases."""

import math
from typing import Any

import torch
from torch import Tensor


@torch.no_grad()  # type: ignore[untyped-decorator]
def truncated_normal(
    x: Tensor, mean: float, deviation: float, low: float, high: float, generator: Any = None
) -> Tensor:
    """Inverts the distribution function at uniform numbers, in float64."""
    scale = deviation * math.sqrt(2)
    ends = ((torch.tensor([low, high], dtype=torch.float64, device="cpu") - mean) / scale).erf().tolist()
    values = torch.empty_like(x, dtype=torch.float64).uniform_(*ends, generator=generator).erfinv_()
    return x.copy_(values.mul_(scale).add_(mean).clamp_(low, high))
