"""Detects whether a program tells a loader's sampler or dataset of each new epoch, and whether the workers see it.

A call such as set_epoch shows as a change in the numeric attributes of those objects between two epochs.
"""

import sys
from typing import Any, NamedTuple

import torch

from samebits.recorder.native import EpochChange

_DEEPEST = 3
_MOST_ATTRIBUTES = 64


class _Numbers(NamedTuple):
    """The numbers among the attributes of an object, and of the objects that it holds."""

    copied: list[object]  # those of which each worker has its own copy
    shared: list[object]
    has_set_epoch: bool


def _numbers(root: object) -> _Numbers:
    copied: list[object] = []
    shared: list[object] = []
    has_set_epoch = False
    shared_types = getattr(sys.modules.get("multiprocessing.sharedctypes"), "Synchronized", ())
    level = [root]
    for _ in range(_DEEPEST):
        has_set_epoch |= any(hasattr(type(holder), "set_epoch") for holder in level)
        parts = [part for holder in level for part in getattr(holder, "__dict__", {}).values()]
        level = []
        for part in parts[:_MOST_ATTRIBUTES]:
            if isinstance(part, int | float):
                copied.append(repr(part))  # as text, so that a NaN equals itself
            elif isinstance(part, shared_types):
                shared.append(part.get_obj().value)
            elif isinstance(part, torch.Tensor):
                if part.numel() == 1 and part.device.type == "cpu":
                    (shared if part.is_shared() else copied).append(repr(part.item()))
            elif not callable(part):
                level.append(part)
    return _Numbers(copied, shared, has_set_epoch)


class EpochWatch:
    def __init__(self) -> None:
        self._last: tuple[_Numbers, _Numbers] | None = None

    def begin(self, loader: Any) -> EpochChange:
        sampler = _numbers(loader.sampler if loader.batch_sampler is None else loader.batch_sampler)
        dataset = _numbers(loader.dataset)
        last, self._last = self._last, (sampler, dataset)
        if last is None:
            return EpochChange.UNKNOWN
        if loader.persistent_workers and dataset.copied != last[1].copied and dataset.shared == last[1].shared:
            return EpochChange.MISSED_BY_WORKERS
        if (sampler, dataset) != last:
            return EpochChange.TOLD
        if dataset.has_set_epoch:
            return EpochChange.DATASET_NOT_TOLD
        return EpochChange.SAMPLER_NOT_TOLD if sampler.has_set_epoch else EpochChange.UNKNOWN
