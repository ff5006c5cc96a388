"""Digests of NumPy arrays, and the filling of `np.empty`."""

import functools
from typing import Any

import numpy as np

from samebits.adapters.host import statements
from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.native import Value, digest_bytes, digest_memory, extension
from samebits.recorder.settings import FILL_BYTE, Level

_WHAT = "NumPy arrays"


def _digest(array: Any) -> int:
    if array.dtype.names:  # the padding between fields is uninitialized
        return values.digest([array[name] for name in array.dtype.names])
    if array.dtype.hasobject or array.dtype.char in "gG":
        return values.digest((array if array.dtype.hasobject else array.real.astype(float)).tolist())
    if array.nbytes < 1 << 14:
        return digest_bytes(array.tobytes())
    array = np.ascontiguousarray(array)
    return digest_memory(array.ctypes.data, array.nbytes)


@functools.lru_cache(maxsize=64)
def _name_of(dtype: Any) -> str:
    """Cached, since NumPy computes the name in Python each time."""
    return str(dtype.name)


class _Arrays:
    def value(self, array: Any) -> Value:
        array = np.asarray(array)
        return Value(_digest(array), _name_of(array.dtype), array.shape)

    def numbers(self, array: Any, most: int | None) -> list[float]:
        array = np.asarray(array)
        return [float(number) for number in array.flat[:most]] if array.dtype.kind in "biuf" else []

    def rows(self, array: Any) -> list[int]:
        array = np.asarray(array)
        if array.ndim and array.size and array.dtype.kind in "biuf" and array.dtype.isnative and array.itemsize <= 8:
            array = np.ascontiguousarray(array)
            return extension.digest_rows(array.ctypes.data, array.nbytes // len(array), len(array))
        return [_digest(np.asarray(row)) for row in array] if array.ndim else []


def _fill(array: Any) -> None:
    """Fills a new array with FILL_BYTE. NumPy reuses small blocks, which malloc's own filling misses."""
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
