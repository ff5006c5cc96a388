"""Digests that a tensor's own device computes, so that no tensor is copied and no op waits.

A tensor's bytes are read as 32-bit words. Each is multiplied by a 64-bit number that belongs to its position, and the
products are added modulo 2^64. That is exact in any order of addition, and changes when two words change places.
The ops run on the current stream, right after the op whose result they read. Their sums are read back in batches,
and until then a token stands for each digest.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from samebits.recorder.core import Recorder
from samebits.recorder.native import MASK, combine

_WORDS_AT_ONCE = 1 << 21  # bounds the memory that the products take
_BATCH = 4096


class Started(NamedTuple):
    size: int
    sums: list[Any]


def _signed(bits: int) -> int:
    return bits - (bits >> 63 << 64)


class _Multipliers(dict[Any, Any]):
    """By device: an odd SplitMix64 number for each word position. No PyTorch generator is touched."""

    def __missing__(self, device: Any) -> Any:
        with torch.inference_mode(False):
            bits = torch.arange(1, _WORDS_AT_ONCE + 1, device=device) * _signed(0x9E3779B97F4A7C15)
            for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
                bits = (bits ^ ((bits >> shift) & (MASK >> shift))) * _signed(factor)
            bits |= 1
        bits[-1].item()  # synchronizes, since other streams will read them
        self[device] = bits
        return bits


_multipliers = _Multipliers()


def start(tensor: Any, size: int) -> Started:
    """Starts the digest of `size` bytes, counted from the tensor's first element."""
    offset = tensor.storage_offset() * tensor.element_size()
    words = tensor.new_empty(0, dtype=torch.uint8).set_(tensor.untyped_storage(), offset, (size,))
    if size % 4 == 0:
        words = (words.clone() if offset % 4 else words).view(torch.int32)
    multipliers = _multipliers[tensor.device]
    parts = words.split(_WORDS_AT_ONCE) if len(words) > _WORDS_AT_ONCE else [words]
    return Started(size, [torch.mul(part, multipliers[: len(part)]).sum() for part in parts])


def read_back(started: list[Started]) -> list[int]:
    """Finishes the digests, synchronizing once with each device."""
    by_device: dict[Any, list[Any]] = {}
    for one in started:
        by_device.setdefault(one.sums[0].device, []).extend(one.sums)
    numbers = {}
    for device, sums in by_device.items():
        if device.type != "cpu":
            torch.get_device_module(device).synchronize(device)  # the sums may come from any stream
        numbers[device] = iter(torch.stack(sums).tolist())
    return [combine(one.size, *(next(numbers[part.device]) & MASK for part in one.sums)) for one in started]


class Batches:
    """Hands out a token for each pending digest, and later gives the trace writer the real digests in batches."""

    def __init__(self, recorder: Recorder, read: Callable[[list[Started]], list[int]]) -> None:
        self._recorder, self._read = recorder, read
        self._numbers = itertools.count()
        self._waiting: dict[int, Started] = {}
        self.on_settled: list[Callable[[dict[int, int]], None]] = []
        recorder.steps.on_step.append(self.settle)
        recorder.on_finish.append(self.settle)
        recorder.on_fork.append(self._drop)

    def token(self, started: Started) -> int:
        if len(self._waiting) >= _BATCH:
            self.settle()
        token = combine(_BATCH, next(self._numbers))
        self._waiting[token] = started
        self._recorder.trace.writer.expect(token)
        return token

    def resolve(self, digest: int) -> int:
        """Returns the real digest now, waiting for the device if `digest` is a token."""
        return self._read([self._waiting[digest]])[0] if digest in self._waiting else digest

    def settle(self) -> None:
        if not self._waiting:
            return
        waiting, self._waiting = self._waiting, {}
        known = dict.fromkeys(waiting, 0)  # 0 means "not observed", in case the device fails
        with self._recorder.guard("digests on the device"):
            known.update(zip(waiting, self._read(list(waiting.values())), strict=True))
        self._publish(known)

    def _drop(self) -> None:
        """Gives up the pending digests after a fork, since a forked process cannot use the device."""
        waiting, self._waiting = self._waiting, {}
        if waiting:
            self._publish(dict.fromkeys(waiting, 0))

    def _publish(self, known: dict[int, int]) -> None:
        self._recorder.trace.writer.settle(known)
        for callback in self.on_settled:
            callback(known)
