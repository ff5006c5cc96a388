"""The recorder's C++ part (python/native), and the enumerations of audit/trace/events.h."""

import os
import sys
from enum import IntEnum
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple


def _load_extension() -> ModuleType:
    if "t" in sys.abiflags:
        raise ImportError("free-threaded Python cannot load the recorder, which is built for the stable ABI")
    loader = ExtensionFileLoader("samebits.recorder._native", os.environ["SAMEBITS_LIBRARY"])
    return loader.create_module(ModuleSpec(loader.name, loader, origin=loader.path))


if TYPE_CHECKING:
    from samebits.recorder import _native

    extension = _native
else:
    extension = _load_extension()

VERSION = extension.VERSION
TraceError = extension.TraceError
combine = extension.combine
digest_bytes = extension.digest_bytes
digest_memory = extension.digest_memory
digest_text = extension.digest_text
philox = extension.philox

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
    ENTRY_LISTING = 7
    TREE_LISTING = 8
    COMPLETION = 9
    EXIT = 10
    APPEND = 11
    SHARDS = 13
    NOTEBOOK_COPY = 14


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


class EpochChange(IntEnum):
    UNKNOWN = 0
    SAMPLER_NOT_TOLD = 1
    DATASET_NOT_TOLD = 2
    TOLD = 3
    MISSED_BY_WORKERS = 4


class GapKind(IntEnum):
    GENERAL = 0
    COMPILED = 1
    SERIOUS = 2
    UNCOVERED = 3


class FlowRole(IntEnum):
    OP = 0
    DATA = 1
    CARRIED = 2
    DRAW = 3
    COLLECTIVE = 4
    BATCH = 5
    LOSS = 6
    GRADIENT = 7
    UPDATE = 8
    PARAMETER = 9
    READ = 10
    STATE = 11


class FlowPhase(IntEnum):
    FORWARD = 0
    LOADING = 1
    AUTOGRAD = 2
    OWN_BACKWARD = 3


class Variation(IntEnum):
    ALONE = 0
    NEIGHBOURS = 1
    PLACE = 2
    PADDING = 3
    CACHE = 4


class Obstacle(IntEnum):
    NONE = 0
    NO_BATCH_AXIS = 1
    UNSTEADY = 2
    FAILED = 3
    NO_PRECISION = 4


class OutputUse(IntEnum):
    READ = 0
    UNREAD = 1
    TRAINED = 2


class OpClass(IntEnum):
    OTHER = 0
    RUNNING_BATCH_NORM = 1
    BATCH_NORM = 2
    ATTENTION = 3
    RECURRENCE = 4
    CONVOLUTION = 5
    PRODUCT = 6
    SOFTMAX = 7
    REDUCTION = 8
    SELECTION = 9
    ELEMENTWISE = 10


class PaddingSource(IntEnum):
    NONE = 0
    MASK = 1
    LENGTHS = 2
    INDEX = 3
    UNUSED = 4
    FILL = 5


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
