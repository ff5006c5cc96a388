"""Digests of NumPy arrays, and the filling of `np.empty`."""

from typing import Any

import numpy as np

from samebits.adapters.host import statements
from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.native import Value, digest_bytes, digest_memory
from samebits.recorder.settings import FILL_BYTE, Level

_WHAT = "NumPy arrays"


def _digest(array: Any) -> int:
    if array.dtype.names:  # the padding between fields is junk
        return values.digest([array[name] for name in array.dtype.names])
    if array.dtype.hasobject or array.dtype.char in "gG":
        return values.digest((array if array.dtype.hasobject else array.real.astype(float)).tolist())
    if array.nbytes < 1 << 14:
        return digest_bytes(array.tobytes())
    array = np.ascontiguousarray(array)
    return digest_memory(array.ctypes.data, array.nbytes)


class _Arrays:
    def value(self, array: Any) -> Value:
        array = np.asarray(array)
        return Value(_digest(array), array.dtype.name, array.shape)

    def numbers(self, array: Any, most: int | None) -> list[float]:
        array = np.asarray(array)
        return [float(number) for number in array.flat[:most]] if array.dtype.kind in "biuf" else []

    def rows(self, array: Any) -> list[int]:
        return [_digest(np.asarray(row)) for row in np.asarray(array)] if array.ndim else []


def _fill(array: Any) -> None:
    """NumPy keeps small blocks for reuse, where the allocator's own filling does not reach."""
    if type(array) is np.ndarray and array.dtype.kind in "iufc":
        array[...] = np.frombuffer(bytes([FILL_BYTE]) * array.itemsize, array.dtype)[0]


def install(recorder: Recorder) -> None:
    values.register_array((np.ndarray, np.generic), _Arrays())
    recorder.details["numpy"] = np.__version__

    def allocated(array: Any, /, *args: Any, **kwargs: Any) -> None:
        if sites.caller() is sites.Owner.USER:
            statements.fresh_allocations.add(id(array))
            if recorder.settings.fill_memory:
                _fill(array)

    if recorder.settings.fill_memory or recorder.settings.level >= Level.OPS:
        for name in ("empty", "empty_like"):
            recorder.observe(np, name, _WHAT, allocated)
