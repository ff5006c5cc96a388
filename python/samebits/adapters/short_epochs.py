"""--max-batches: ends each pass over a PyTorch DataLoader early, so that a short run reaches later epochs.

The loader is told that its sampler has run out. It then ends the pass, and its workers, as it always does.
"""

import itertools
from collections import deque
from typing import Any

from torch.utils.data import IterableDataset, dataloader

from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap

_MOST_SKIPPED = 1 << 20  # a sampler may be endless


class _ShortEpochs:
    def __init__(self, recorder: Recorder, limit: int) -> None:
        self._recorder, self._limit = recorder, limit

    def install(self) -> None:
        wrap(dataloader.DataLoader, "__len__", self._length)
        wrap(dataloader._BaseDataLoaderIter, "__len__", self._length)
        wrap(dataloader._BaseDataLoaderIter, "_reset", self._reset)
        wrap(dataloader._BaseDataLoaderIter, "_next_index", self._next_index)

    def _applies(self, loader_or_iterator: Any) -> bool:
        dataset = getattr(loader_or_iterator, "_dataset", None)
        if not isinstance(loader_or_iterator.dataset if dataset is None else dataset, IterableDataset):
            return True
        # Such a dataset often advances its epoch after its last item. Cut short, it would seem to repeat itself.
        self._recorder.gap("--max-batches", "it does not shorten a pass over an IterableDataset")
        return False

    def _length(self, original: Function, loader_or_iterator: Any) -> int:
        """The shortened length, by which trainers schedule their validation and their checkpoints."""
        length: int = original(loader_or_iterator)
        return min(length, self._limit) if self._applies(loader_or_iterator) else length

    def _reset(self, original: Function, iterator: Any, /, *args: Any, **kwargs: Any) -> Any:
        iterator._samebits_taken = 0
        return original(iterator, *args, **kwargs)

    def _next_index(self, original: Function, iterator: Any) -> Any:
        taken = getattr(iterator, "_samebits_taken", 0)
        iterator._samebits_taken = taken + 1
        if taken < self._limit or not self._applies(iterator):
            return original(iterator)
        if taken == self._limit:  # drain the sampler: some advance their epoch after the last index
            deque(itertools.islice(iterator._sampler_iter, _MOST_SKIPPED), maxlen=0)
        raise StopIteration


def install(recorder: Recorder) -> None:
    if (limit := recorder.settings.max_batches) is not None:
        _ShortEpochs(recorder, limit).install()
