"""Digests generators' states in place, since asking a library for a state copies kilobytes.

No library documents where the state lies. So an adapter searches a generator whose state it knows, checks what it
finds, and falls back on asking the library.
"""

import ctypes

from samebits.recorder.native import extension

# An offset from the generator's address, and a size. An optional third number is the offset of a flag byte: where that
# is 0, the part is unused and may hold junk.
Part = tuple[int, int] | tuple[int, int, int]

digest_parts = extension.digest_parts


def find(address: int, size: int, known: list[bytes]) -> tuple[Part, ...] | None:
    """The offset and size of each `known` piece in a block of memory. None unless each occurs exactly once."""
    memory = ctypes.string_at(address, size)
    if any(memory.count(piece) != 1 for piece in known):
        return None
    return tuple((memory.find(piece), len(piece)) for piece in known)
