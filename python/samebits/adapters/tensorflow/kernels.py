"""Infers where a stateful random kernel is in its stream, which TensorFlow does not expose.

The position is counted from the sizes of the draws. But TensorFlow makes a new kernel for each walk over a dataset and
for each inlined call, and a new kernel repeats what the old one drew. So the values correct the count: a draw that
begins with the same values as an earlier one gets that one's position. A draw is *telling* if it has enough values for
such a match not to be chance.
"""

import math
from typing import Any

import numpy as np

from samebits.recorder import values
from samebits.recorder.generators import Generator
from samebits.recorder.native import MASK, Address, combine

_BLOCKS_PER_ELEMENT = 256
_TELLING_FLOATS = 4
_TELLING_ITEMS = 24  # distinct values, in a shuffle or a draw of integers
_MOST_KEPT = 256
_MOST_REMEMBERED = 1 << 18


class Kernel:
    def __init__(self, generator: Generator, seeds: tuple[int, int]) -> None:
        self.generator, self.seeds = generator, seeds
        self.offset = self.draws = self.walk = 0
        self.first: int | None = None


def _has_floats(op: str, array: Any) -> bool:
    return array.dtype.name in ("float32", "float64") and op != "RandomShuffle"


def start_of(op: str, array: Any) -> int:
    """A digest of the first values of a draw."""
    return values.digest([op, array.flat[:_TELLING_FLOATS] if _has_floats(op, array) else array])


class Drawn:
    """What is kept of a draw until it is recorded."""

    def __init__(self, op: str, array: Any) -> None:
        self.floats, self.start = _has_floats(op, array), start_of(op, array)
        self.telling = array.size >= _TELLING_FLOATS if self.floats else len(np.unique(array)) >= _TELLING_ITEMS
        self.blocks = math.ceil((len(array) if op == "RandomShuffle" and array.ndim else array.size) / 4)
        self.advance = self.blocks if op == "RandomShuffle" else _BLOCKS_PER_ELEMENT * array.size
        self.result = np.array(array) if array.size <= _MOST_KEPT else values.value_of(array)


class Streams:
    def __init__(self) -> None:
        self._offsets: dict[int, int] = {}  # stream positions, by the first values that were drawn there

    def address(self, kernel: Kernel, drawn: Drawn, walk: int) -> Address:
        """The address of the kernel's next draw. `walk` is the number of walks over datasets so far."""
        if kernel.seeds == (0, 0) or not drawn.blocks:
            return Address()
        stream, high = (seed & MASK for seed in kernel.seeds)
        mark = combine(stream, high, drawn.start)
        if drawn.telling:
            if len(self._offsets) < _MOST_REMEMBERED:
                self._offsets.setdefault(mark, kernel.offset)
            kernel.offset = self._offsets.get(mark, kernel.offset)
        elif drawn.floats and mark == kernel.first and (walk != kernel.walk or kernel.draws == 1):
            kernel.offset = 0
        if kernel.first is None:
            kernel.first = mark
        begin = kernel.offset
        kernel.offset, kernel.draws, kernel.walk = begin + drawn.advance, kernel.draws + 1, walk
        return Address(stream, high, begin, begin + drawn.blocks)
