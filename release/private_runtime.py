"""Keeps the bundled libstdc++ apart from the system's, which an OpenCL driver brings into the same process.

Another file name is not enough. The dynamic linker binds a symbol by its name and version, so the driver would get some
functions from our copy and the rest from the system's. Here our files get version names of their own. auditwheel then
also sees that they need no GLIBCXX version of the system: it goes by those names, whichever file defines them.
"""

import re
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

# Of equal length, so that nothing in the file moves.
OWN_PREFIXES = {b"GLIBCXX": b"SAMECXX", b"CXXABI": b"SAMABI"}
VERSION = re.compile(rb"(?<=\0)(GLIBCXX|CXXABI)(_[\w.]+)(?=\0)")
STB_GLOBAL, STB_GNU_UNIQUE = 1, 10
SYMBOL_SIZE, INFO_OFFSET = 24, 4  # of Elf64_Sym, and of st_info in it


def stored_hash(name: bytes) -> bytes:
    return int(ELFHashTable.elf_hash(name)).to_bytes(4, "little")


def make_runtime_private(file: Path) -> None:
    with file.open("rb") as stream:
        sections = {
            s.name: slice(s["sh_offset"], s["sh_offset"] + s["sh_size"]) for s in ELFFile(stream).iter_sections()
        }
    code = bytearray(file.read_bytes())

    names = sections[".dynstr"]
    for found in VERSION.finditer(bytes(code[names])):
        own = OWN_PREFIXES[found[1]] + found[2]
        code[names.start + found.start() : names.start + found.end()] = own
        for table in sections.keys() & {".gnu.version_d", ".gnu.version_r"}:
            code[sections[table]] = code[sections[table]].replace(stored_hash(found[0]), stored_hash(own))

    # The linker would merge "unique" symbols, such as the numbers of locale facets, whatever their versions.
    for info in range(sections[".dynsym"].start + INFO_OFFSET, sections[".dynsym"].stop, SYMBOL_SIZE):
        if code[info] >> 4 == STB_GNU_UNIQUE:
            code[info] = STB_GLOBAL << 4 | code[info] & 0xF
    file.write_bytes(code)
