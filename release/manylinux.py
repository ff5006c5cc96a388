"""The platform that the wheel is for, and reading what a binary needs of it."""

from pathlib import Path

from elftools.elf.elffile import ELFFile

PLATFORM = "manylinux_2_28_x86_64"
C_LIBRARY = {"ld-linux-x86-64.so.2", "libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"}
# The C library loads libgcc_s itself, and a process should have only one unwinder.
SYSTEM_LIBRARIES = C_LIBRARY | {"libgcc_s.so.1"}


def elf_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*") if file.is_file() and file.read_bytes().startswith(b"\x7fELF"))


def needed(file: Path) -> list[str]:
    with file.open("rb") as stream:
        return [tag.needed for tag in ELFFile(stream).get_section_by_name(".dynamic").iter_tags("DT_NEEDED")]


def exported(file: Path) -> set[str]:
    with file.open("rb") as stream:
        symbols = ELFFile(stream).get_section_by_name(".dynsym").iter_symbols()
        return {s.name for s in symbols if s["st_shndx"] != "SHN_UNDEF" and s["st_info"]["bind"] != "STB_LOCAL"}
