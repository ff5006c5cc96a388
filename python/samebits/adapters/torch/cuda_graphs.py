"""Records CUDA graphs from outside.

While a graph is captured nothing runs, and CUDA refuses to read a tensor or a generator's offset, so the recorder
pauses in every thread. A replay of the graph is recorded as one draw, and as one step of each captured optimizer.
"""

import functools
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import torch

from samebits.adapters.torch import tensors
from samebits.adapters.torch.draws import Draws
from samebits.adapters.torch.training import Training
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap


@contextmanager
def _resting_in_pool(original: Function, /, *args: Any, **kwargs: Any) -> Iterator[None]:
    """Pauses digests while torch.compile warms a graph up. It raises if a tensor of ours stays in the graph's pool."""
    before = tensors.reader.capturing()
    tensors.reader.set_capturing(True)
    try:
        with original(*args, **kwargs):
            yield
    finally:
        tensors.reader.set_capturing(before)


def _follow_pools(trees: ModuleType) -> None:
    wrap(trees, "_use_cuda_memory_pool_manager", _resting_in_pool)


class CudaGraphs:
    def __init__(self, recorder: Recorder, draws: Draws, training: Training) -> None:
        self._recorder, self._draws, self._training = recorder, draws, training
        self._optimizers: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()

    def install(self) -> None:
        wrap(torch.cuda.CUDAGraph, "capture_begin", self._begin)
        wrap(torch.cuda.CUDAGraph, "capture_end", self._end)
        wrap(torch.cuda.CUDAGraph, "replay", self._replay)
        self._recorder.after_import("torch._inductor.cudagraph_trees", "CUDA graphs", _follow_pools)

    def _begin(self, original: Function, graph: Any, /, *args: Any, **kwargs: Any) -> Any:
        tensors.reader.set_capturing(True)
        try:
            result = original(graph, *args, **kwargs)
        except BaseException:
            tensors.reader.set_capturing(False)
            raise
        self._optimizers[graph] = self._training.captured = []
        return result

    def _end(self, original: Function, graph: Any, /) -> Any:
        try:
            return original(graph)
        finally:
            tensors.reader.set_capturing(False)

    def _replay(self, original: Function, graph: Any, /) -> Any:
        recorder = self._recorder
        if recorder.context.muted:  # a graph of torch.compile, whose call is already being recorded
            return original(graph)
        why = "its draws count as one, and its ops show only in the weights and in what is read from it"
        recorder.gap("the inside of CUDA graphs", why)
        optimizers = self._optimizers.get(graph, [])
        for optimizer in optimizers:
            self._training.before_step(optimizer, (), {})
        site = recorder.sites.here("CUDAGraph.replay")
        result = self._draws.across(site, functools.partial(original, graph), torch.device("cuda"))
        self._training.memory_changed()
        for optimizer in optimizers:
            self._training.after_step(optimizer, (), {})
        return result
