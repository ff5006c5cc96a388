"""Shrinks a PyTorch op's inputs and replaces the user's values by synthetic ones, as long as its fault still shows.

Nothing is known about the op's shape rules. Axes of equal length are halved together, and the op's own checks reject
what does not fit. The fault may be a race, so a smaller case must show it in half of the attempts. For the same reason
the final case is several times larger than the smallest one that did.
"""

import time
from dataclasses import dataclass, replace
from typing import Any

import torch

from samebits.capsules.replay import Sighting, attempt

_HITS = 6
_MISSES_WHEN_SMALLER = 6
_MISSES_AT_EQUAL_SIZE = 120  # generous: other values make a race no rarer, but a busy machine does
_MARGIN = 4
_SHRINKING_TIME = 30  # seconds


@dataclass(frozen=True)
class Case:
    call: dict[str, Any]
    inputs: list[Any]
    synthetic: frozenset[int]
    sighting: Sighting

    def size(self) -> int:
        return sum(tensor.numel() for tensor in self.inputs)


def _confirmed(case: Case, most_misses: int) -> Case | None:
    hits = misses = 0
    while misses <= most_misses:
        try:
            sighting = attempt(case.call, case.inputs)
        except (RuntimeError, IndexError, ValueError):  # the op rejects these inputs
            return None
        if not sighting.conflict():
            misses += 1
        elif (hits := hits + 1) == _HITS:
            return replace(case, sighting=sighting)
    return None


def _holds_integers(tensor: Any) -> bool:
    return bool(tensor.numel()) and tensor.dtype in (torch.int32, torch.int64)


def _with_length(argument: Any, old: int, new: int) -> Any:
    if isinstance(argument, list):
        return [_with_length(item, old, new) for item in argument]
    return new if type(argument) is int and argument == old else argument


def _halved(case: Case, length: int) -> Case:
    half = (length + 1) // 2
    inputs = []
    for tensor in case.inputs:
        tensor = tensor[tuple(slice(half if size == length else None) for size in tensor.shape)].clone()
        # Integers may be indices along the halved axis, and one out of range would kill a GPU's context.
        inputs.append(tensor % half if _holds_integers(tensor) and half <= tensor.max() < length else tensor)
    arguments = case.call["arguments"]
    # Integer arguments may be sizes too, but a small one is more likely the number of an axis.
    if length > max(tensor.dim() for tensor in inputs):
        arguments = _with_length(arguments, length, half)
    return replace(case, call={**case.call, "arguments": arguments}, inputs=inputs)


def _synthesized(tensor: Any, generator: Any) -> Any:
    """Random values for a tensor. Integers may be indices or offsets, so they keep their range and stay sorted."""
    if tensor.is_floating_point() or tensor.is_complex():
        values = torch.randn(tensor.shape, generator=generator, device="cpu")
    elif tensor.dtype is torch.bool or not tensor.numel():
        values = torch.randint(2, tensor.shape, generator=generator, device="cpu")
    else:
        least, most = int(tensor.min()), int(tensor.max())
        values = torch.randint(least, most + 1, tensor.shape, generator=generator, device="cpu")
        if tensor.dim() == 1 and bool((tensor[1:] >= tensor[:-1]).all()):
            values = values.sort().values
            values[0], values[-1] = least, most
    return torch.empty_like(tensor).copy_(values)


def _with_synthetic_values(case: Case, generator: Any) -> Case:
    for index, tensor in enumerate(case.inputs):
        if index in case.synthetic:
            continue
        inputs = list(case.inputs)
        inputs[index] = _synthesized(tensor, generator)
        # Integers that come out the same, as with a range of one value, are still the user's data.
        if not (_holds_integers(tensor) and torch.equal(inputs[index], tensor)):
            swapped = replace(case, inputs=inputs, synthetic=case.synthetic | {index})
            case = _confirmed(swapped, _MISSES_AT_EQUAL_SIZE) or case
    return case


def shrink(case: Case) -> Case:
    generator = torch.Generator().manual_seed(0)
    stages = [_with_synthetic_values(case, generator)]
    deadline = time.monotonic() + _SHRINKING_TIME
    while time.monotonic() < deadline:
        lengths = sorted({size for tensor in stages[-1].inputs for size in tensor.shape if size > 1}, reverse=True)
        halves = (_confirmed(_halved(stages[-1], length), _MISSES_WHEN_SMALLER) for length in lengths)
        smaller = next(filter(None, halves), None)
        if smaller is None:
            break
        stages.append(smaller)
    enough = stages[-1].size() * _MARGIN
    chosen = next((stage for stage in reversed(stages) if stage.size() >= enough), stages[0])
    return _with_synthetic_values(chosen, generator)
