"""Reports writes to memory that other threads or processes can reach, under a name that is the same for all of them."""

import contextlib
import io
import time
from collections.abc import Callable

from samebits.recorder.journal import Journal
from samebits.recorder.native import combine, digest_text
from samebits.recorder.sites import Site

# The real clock, which orders the writes of different processes. The one that the program reads may be pinned.
now: Callable[[], int] = getattr(time.monotonic_ns, "__wrapped__", time.monotonic_ns)


def shared_mappings() -> Callable[[int], int | None]:
    """Returns a function that names the memory at an address, if it is in a shared mapping. Needs Linux's /proc."""
    mappings = []
    with contextlib.suppress(OSError), io.FileIO("/proc/self/maps") as maps:
        for line in maps.readall().decode(errors="replace").splitlines():
            span, rights, offset, device, inode = line.split(maxsplit=5)[:5]
            if rights.endswith("s"):
                start, end = (int(bound, 16) for bound in span.split("-"))
                mappings.append((start, end, int(offset, 16), digest_text(f"{device} {inode}")))

    def name(address: int) -> int | None:
        found = (
            combine(file, offset + address - start) for start, end, offset, file in mappings if start <= address < end
        )
        return next(found, None)

    return name


def within_process(journal: Journal, address: int) -> int:
    return combine(digest_text(journal.trace.name), address)


def report(journal: Journal, site: Site, memory: int, label: str, begin: int, **fields: object) -> None:
    strand = journal.context.strand
    writer = combine(digest_text(journal.trace.name), strand)
    journal.trace.emit(
        "shared_write",
        site=site,
        memory=memory,
        writer=writer,
        label=label,
        process=not strand,
        begin=begin,
        end=now(),
        **fields,
    )
