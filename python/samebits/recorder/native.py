"""The C interface to the trace writer (audit/trace/c_api.h), and the enumerations of audit/trace/events.h."""

import ctypes
import json
import os
from array import array
from collections.abc import Callable, Collection
from ctypes import c_char_p, c_size_t, c_uint64, c_void_p
from enum import IntEnum
from typing import Any, NamedTuple

MASK = 2**64 - 1


class SeedSource(IntEnum):
    GIVEN = 0
    ENTROPY = 1
    TIME = 2
    DERIVED = 3


class Purpose(IntEnum):
    GENERAL = 0
    INITIALIZATION = 1
    ORDER = 2
    SEEDING = 3
    SYNTHESIS = 4


class OpKind(IntEnum):
    KERNEL = 0
    ALLOCATION = 1
    HOST_DATA = 2
    STATEMENT = 3
    ARRIVAL = 4
    ESTIMATOR = 5
    COMPILED = 6
    COLLECTIVE = 7


class SiteRole(IntEnum):
    GENERAL = 0
    SPLIT = 1
    LANES = 2
    DATASET_MAP = 3
    PARALLEL_MAP = 4
    PARALLEL_LOOP = 5
    LISTING = 6


class GeneratorKind(IntEnum):
    OBJECT = 0
    GLOBAL = 1
    KEY = 2
    KERNEL = 3


class Redraw(IntEnum):
    NONE = 0
    BACKWARD = 1
    REWOUND = 2
    SAME_CALL = 3
    UNTRAINED = 4


class ResultKind(IntEnum):
    VARIABLE = 0
    OUTPUT = 1
    BUFFER = 2
    PRINTED = 3
    SAVED = 4


class GapKind(IntEnum):
    GENERAL = 0
    COMPILED = 1
    SERIOUS = 2


class Outcome(IntEnum):
    COMPLETED = 0
    STOPPED = 1
    SCRIPT_ERROR = 2


class Value(NamedTuple):
    digest: int  # 0 when it could not be observed
    dtype: str = ""
    shape: tuple[int, ...] = ()


class Address(NamedTuple):
    stream: int = 0
    stream_high: int = 0
    begin: int = 0
    end: int = 0
    sequential: bool = False


class TraceError(Exception):
    pass


# PyDLL keeps the GIL, so recording gives the program's threads no new places to switch.
_library = ctypes.PyDLL(os.environ["SAMEBITS_LIBRARY"])


def _declare(name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(_library, "samebits_" + name)
    function.restype, function.argtypes = result, arguments
    return function


_new = _declare("trace_new", c_void_p)
_free = _declare("trace_free", None, c_void_p)
_open = _declare("trace_open", c_char_p, c_void_p, c_char_p, c_char_p)
_flush = _declare("trace_flush", c_char_p, c_void_p)
_write = _declare("trace_write", c_char_p, c_void_p, c_char_p, c_char_p)
_write_ops = _declare("trace_write_ops", c_char_p, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t)
digest_memory: Callable[[int | bytes, int], int] = _declare("digest", c_uint64, c_void_p, c_size_t)
VERSION: str = _declare("version", c_char_p)().decode()


def digest_bytes(data: bytes) -> int:
    return digest_memory(data, len(data))


def digest_text(text: str) -> int:
    return digest_bytes(text.encode(errors="backslashreplace"))


def combine(*digests: int) -> int:
    """Order matters."""
    return digest_bytes(array("Q", digests).tobytes())


def _check(failure: bytes | None) -> None:
    if failure:
        raise TraceError(failure.decode(errors="replace"))


class Writer:
    """Keeps events in memory until `open`. `reference` turns an object that JSON does not know into a number."""

    def __init__(self, reference: Callable[[Any], int]) -> None:
        self._handle = _new()
        self._names = (c_char_p * 0)()
        self._encoder = json.JSONEncoder(ensure_ascii=False, check_circular=False, allow_nan=False, default=reference)

    def _encode(self, fields: dict[str, Any]) -> bytes:
        return self._encoder.encode(fields).encode(errors="replace")

    def open(self, file: str, header: dict[str, Any]) -> None:
        _check(_open(self._handle, os.fsencode(file), self._encode(header)))

    def write(self, event: str, fields: dict[str, Any]) -> None:
        _check(_write(self._handle, event.encode(), self._encode(fields)))

    def write_ops(self, words: list[int], names: Collection[str]) -> None:
        """From call to call, `names` only grows."""
        if len(names) != len(self._names):
            encoded = [name.encode() for name in list(names)]
            self._names = (c_char_p * len(encoded))(*encoded)
        _check(_write_ops(self._handle, array("Q", words).tobytes(), len(words), self._names, len(self._names)))

    def flush(self) -> None:
        _check(_flush(self._handle))

    def free(self) -> None:
        _free(self._handle)
        self._handle = None
