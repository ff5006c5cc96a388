"""Records what each DataLoader yields, batch by batch, and which worker made each batch."""

import itertools
import weakref
from collections.abc import Sized
from typing import Any

import torch
from torch.utils.data import _utils, dataloader

from samebits.adapters.torch.epochs import EpochWatch
from samebits.recorder import values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import EpochChange
from samebits.recorder.sites import Site

_WHAT = "PyTorch's data loaders"
_SHUFFLERS = ("RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler")
_MOST_CYCLES = 16


def _shuffles(sampler: object, depth: int = 0) -> bool:
    """Whether the sampler shuffles, or any sampler that it wraps does. Libraries often wrap the user's."""
    if getattr(sampler, "shuffle", None) is True or any(cls.__name__ in _SHUFFLERS for cls in type(sampler).__mro__):
        return True
    inner = [getattr(sampler, name, None) for name in ("sampler", "batch_sampler")]
    return depth < 4 and any(_shuffles(part, depth + 1) for part in inner if part is not None)


def _stores_samples(dataset: object) -> bool:
    while isinstance(dataset, torch.utils.data.Subset):
        dataset = dataset.dataset
    if not hasattr(dataset, "__dict__"):
        return True
    for part in vars(dataset).values():
        if isinstance(part, torch.utils.data.Dataset):
            return True
        count = getattr(part, "shape", None) or (isinstance(part, list | tuple | dict) and [len(part)])
        if isinstance(count, Sized) and len(count) and count[0] >= len(dataset):  # type: ignore[index, arg-type]
            return True
    return False


class _Loader:
    def __init__(self, number: int, source: Site) -> None:
        self.number, self.source = number, source
        self.epochs = itertools.count()
        self.watch = EpochWatch()


class _Epoch:
    def __init__(self, loader: _Loader, shuffled: bool, collated: bool, replayed: bool = False) -> None:
        self.loader, self.shuffled, self.collated, self.replayed = loader, shuffled, collated, replayed
        self.number = next(loader.epochs)
        self.indices = itertools.count()
        self.worker = -1
        self.change = EpochChange.UNKNOWN


class _Cycle:
    """An `itertools.cycle` over a loader. It caches the first epoch and repeats it, so nothing is shuffled again."""

    def __init__(self, epoch: _Epoch) -> None:
        self.epoch = epoch
        self.batches: list[int] = []  # their ids, which stay valid since the cycle keeps the batches alive
        self._position = 0

    def replays(self, batch: object) -> bool:
        if id(batch) != self.batches[self._position]:
            return False
        if self._position == 0:
            self.epoch = _Epoch(self.epoch.loader, self.epoch.shuffled, self.epoch.collated, replayed=True)
        self._position = (self._position + 1) % len(self.batches)
        return True


class _Loaders:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._numbers = itertools.count(1)
        self._loaders: weakref.WeakKeyDictionary[Any, _Loader] = weakref.WeakKeyDictionary()
        self._epochs: weakref.WeakKeyDictionary[Any, _Epoch] = weakref.WeakKeyDictionary()
        self._cycles: dict[int, _Cycle] = {}  # by id, since a cycle takes no weak references
        self._latest: tuple[int, _Epoch] | None = None  # the id of the batch that was just yielded

    def install(self) -> None:
        observe = self._recorder.observe
        observe(dataloader.DataLoader, "__init__", _WHAT, lambda _, loader, *args, **kwargs: self._loader(loader))
        observe(dataloader.DataLoader, "__iter__", _WHAT, self._began)
        observe(dataloader._BaseDataLoaderIter, "__next__", _WHAT, self._yielded)
        observe(dataloader._MultiProcessingDataLoaderIter, "_process_data", _WHAT, self._arrived)
        observe(_utils.worker.WorkerInfo, "__init__", _WHAT, self._became_worker)
        observe(_utils.fetch._MapDatasetFetcher, "__init__", _WHAT, self._inspect_dataset)
        observe(_utils.fetch._IterableDatasetFetcher, "__init__", _WHAT, self._began_stream)
        wrap(_utils.fetch._MapDatasetFetcher, "fetch", self._fetch)
        wrap(itertools.cycle, "__next__", self._next_of_cycle)

    def _loader(self, loader: Any) -> _Loader:
        if loader not in self._loaders:
            self._loaders[loader] = _Loader(next(self._numbers), self._recorder.sites.here("DataLoader"))
        return self._loaders[loader]

    def _began(self, iterator: Any, loader: Any) -> None:
        epoch = self._epochs[iterator] = _Epoch(self._loader(loader), _shuffles(loader), loader._auto_collation)
        epoch.change = epoch.loader.watch.begin(loader)

    def _arrived(self, _: object, iterator: Any, data: object, worker_idx: int) -> None:
        if iterator in self._epochs:
            self._epochs[iterator].worker = worker_idx

    def _yielded(self, batch: object, iterator: Any) -> None:
        if epoch := self._epochs.get(iterator):
            self._latest = id(batch), epoch
            self._record(batch, epoch)

    def _record(self, batch: object, epoch: _Epoch) -> None:
        recorder, digest = self._recorder, values.digest(batch)
        recorder.trace.emit(
            "batch",
            site=recorder.sites.here("batch"),
            source=epoch.loader.source,
            loader=epoch.loader.number,
            epoch=epoch.number,
            index=next(epoch.indices),
            worker=epoch.worker,
            digest=digest,
            rows=values.rows(batch) if epoch.collated else [digest],
            shuffled=epoch.shuffled,
            evaluation=recorder.evaluating(),
            replayed=epoch.replayed,
            epoch_change=epoch.change,
        )

    def _next_of_cycle(self, original: Function, cycle: object) -> Any:
        before = self._latest
        item = original(cycle)
        latest, known = self._latest, self._cycles.get(id(cycle))
        if latest and latest is not before and latest[0] == id(item):
            if not known or known.epoch is not latest[1]:
                known = self._cycles[id(cycle)] = _Cycle(latest[1])
                if len(self._cycles) > _MOST_CYCLES:
                    self._cycles.pop(next(iter(self._cycles)), None)
            known.batches.append(id(item))
        elif known and known.replays(item):
            with self._recorder.guard(_WHAT):
                self._record(item, known.epoch)
        return item

    def _became_worker(self, _: None, info: Any, *args: Any, **kwargs: Any) -> None:
        self._recorder.trace.worker = info.id

    def _began_stream(self, *args: Any, **kwargs: Any) -> None:
        if self._recorder.trace.worker >= 0:
            self._recorder.details["streams"] = "yes"

    def _inspect_dataset(self, _: None, fetcher: Any, *args: Any, **kwargs: Any) -> None:
        fetcher._samebits_synthesizes = not _stores_samples(fetcher.dataset)

    def _fetch(self, original: Function, fetcher: Any, indices: object) -> Any:
        context = self._recorder.context
        seeds: set[str] | None = set() if getattr(fetcher, "_samebits_synthesizes", False) else None
        outer, context.synthesis = context.synthesis, seeds
        try:
            return original(fetcher, indices)
        finally:
            context.synthesis = outer
            # Several indices used one seed, so this dataset does not derive each sample from its index.
            if seeds and len(seeds) == 1 and isinstance(indices, list) and len(set(map(repr, indices))) > 1:
                fetcher._samebits_synthesizes = False


def install(recorder: Recorder) -> None:
    _Loaders(recorder).install()
