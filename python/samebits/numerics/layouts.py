"""Memory formats. PyTorch's ops on images return a channels-last result when an operand is channels-last."""

import torch
from torch import Tensor

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def memory_format_of(*operands: Tensor) -> torch.memory_format:
    for x in operands:
        if x.dim() in _CHANNELS_LAST and x.stride(1) == 1 and x.shape[1] > 1 and not x.is_contiguous():
            return _CHANNELS_LAST[x.dim()]
    return torch.contiguous_format


def laid_out_like(result: Tensor, x: Tensor) -> Tensor:
    """Converts a contiguous result to the dtype and the memory format of x."""
    if result.dtype is x.dtype and x.is_contiguous():
        return result
    return result.to(x.dtype).contiguous(memory_format=memory_format_of(x))
