"""Digests of generators' states, read where they lie in memory. Asking a library for a state copies kilobytes.

No library documents where that is. So an adapter finds the place in a generator whose state it knows, checks it, and
asks the library if that fails.
"""

import ctypes

from samebits.recorder.native import extension

# An offset from the generator's address and a size. A third number is the offset of a byte that is 0 when the part
# holds nothing: such a part may hold junk.
Part = tuple[int, int] | tuple[int, int, int]

digest_parts = extension.digest_parts


def find(address: int, size: int, known: list[bytes]) -> tuple[Part, ...] | None:
    """The places of some pieces in a block of memory. None unless each occurs exactly once."""
    memory = ctypes.string_at(address, size)
    if any(memory.count(piece) != 1 for piece in known):
        return None
    return tuple((memory.find(piece), len(piece)) for piece in known)
