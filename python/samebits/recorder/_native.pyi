"""The extension module that python/native builds."""

from collections.abc import Callable, Mapping, Sequence
from types import FrameType, ModuleType
from typing import Any, Protocol

from samebits.recorder.journal import Journal
from samebits.recorder.native import OpKind, Value
from samebits.recorder.sites import Owner, Site
from samebits.recorder.states import Part

VERSION: str

class TraceError(Exception): ...

def digest_memory(address: int, size: int, /) -> int: ...
def digest_rows(address: int, size: int, count: int, /) -> list[int]: ...
def digest_parts(address: int, parts: Sequence[Part], /) -> int: ...
def digest_bytes(data: bytes, /) -> int: ...
def digest_text(text: str, /) -> int: ...
def combine(*digests: int) -> int:
    """One digest of several. Their order matters."""

def philox(key: int, high: int, index: int, /) -> int:
    """The 128-bit block of Philox4x32-10 for a 64-bit key and the counter (index, high), with word 0 lowest."""

class Digester:
    """Digests the built-in types, and calls `other(value, depth)` for the rest."""

    def __init__(self, other: Callable[[object, int], int], deepest: int, /) -> None: ...
    def digest(self, value: object, /, depth: int = 0) -> int: ...

class _WriterOwner(Protocol):
    def declare(self, site: Site) -> None: ...
    def begin(self) -> None: ...
    def open(self) -> None: ...

class Writer:
    """Keeps events in memory until `open`."""

    def __init__(self, owner: _WriterOwner, /) -> None: ...
    def emit(self, event: str, /, **fields: Any) -> None:
        """Writes any event of audit/trace/events.h. Missing fields keep their defaults.

        A Site stands for its id. A record is a dictionary of some of its fields, or a sequence of its first ones.
        """

    def op(
        self,
        site: Site,
        identity: int,
        inputs: Sequence[int],
        output: tuple[int, str, Sequence[int]],
        kind: OpKind = ...,
        device: str = "cpu",
        host_inputs: int = 0,
        elements: int = 0,
    ) -> None: ...
    def open(self, file: str, header: dict[str, Any], /) -> None: ...
    def expect(self, token: int, /) -> None:
        """Announces a token that stands for a pending digest. Events are held, in order, until it is settled."""

    def settle(self, digests: dict[int, int], /) -> None: ...
    def flush(self) -> None: ...
    def stop(self) -> None:
        """Later events are dropped."""

class Attempt:
    def __init__(self, original: Callable[..., Any], /) -> None: ...
    def call(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def outcome(self) -> tuple[tuple[Any, ...], BaseException | None]:
        """The first result of `call`, if it has given one, and its latest error."""

    def end(self) -> None:
        """Forgets the outcome, and keeps no later one."""

class LineSplitter:
    """Calls back with each line that a thread completes, unless it is empty or redraws itself like a progress bar."""

    def __init__(self, on_line: Callable[[str], None], /) -> None: ...
    def add(self, data: bytes, /) -> None: ...
    def write(self, original: Callable[[bytes], int], data: bytes, /) -> int:
        """Passes the data on to `original` first."""

class SiteCache:
    def __init__(self, make_site: Callable[[str], Site], /) -> None: ...
    def here(self, op: str, /, frame: FrameType | None = None) -> Site:
        """The site of `op` at the current stack. `frame`, the program's innermost, saves a walk through our own."""

def first_frame(owners: Mapping[str, Owner], skipped: Owner, /) -> FrameType | None: ...
def trace_owned(
    owners: Mapping[str, Owner],
    owner: Owner,
    tracer: Callable[..., Any],
    frame: FrameType,
    event: str,
    argument: Any,
    /,
) -> Any: ...
def next_identity(journal: Journal, site: Site, /) -> int: ...

class TensorReader:
    def __init__(
        self,
        torch: ModuleType,
        has_memory: Callable[[Any], bool],
        dtype_names: Mapping[Any, str],
        value: type[Value],
        /,
    ) -> None: ...
    def dense_value(self, tensor: Any, /) -> Value | None:
        """None unless the tensor is contiguous, on the host, and seen by no subclass or torch function mode."""

    def dense_numbers(self, tensor: Any, most: int | None, /) -> list[float] | None:
        """The leading elements. None under the same conditions, and for uncommon types."""

    def block_of(self, tensor: Any, /) -> tuple[int, int, int] | None:
        """The address of its storage, and the address and size of its elements; None if it has no memory.

        The size is -1 where the elements have gaps between them or are on another device.
        """

    def size_of(self, tensor: Any, /) -> int:
        """The size as in `block_of`, but on any device."""

    def set_host_reads(self, reads: bool, /) -> None:
        """With False, CPU tensors are treated like those of another device."""

    def set_capturing(self, capturing: bool, /) -> None: ...
    def capturing(self) -> bool:
        """Whether a CUDA graph is being captured, in any thread."""

class OpDispatcher:
    def __init__(self, owner: object, reader: TensorReader, torch: ModuleType, /) -> None: ...
    def dispatch(self, mode: Any, op: Any, types: Any, /, args: Any = (), kwargs: Any = None) -> Any: ...
    def digest(self, tensor: Any, /) -> int:
        """The digest that an op would record for this input."""

    def forget(self) -> None:
        """Memory may have been written where no op showed it, so inputs must be digested again."""
