"""Checks that a wheel is fit to release: its tag, its size, and what it needs of the system and adds to a process."""

import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from manylinux import C_LIBRARY, PLATFORM, SYSTEM_LIBRARIES, elf_files, exported, needed

MOST_BYTES = 25_000_000
NEWEST_GLIBC = (2, 28)
# The libraries that are loaded into the user's processes, with all that each may export.
INJECTED = {
    "libsamebits_numerics.so": {"PyInit__native"},
    "libsamebits_python_start.so": set(),
    "libsamebits_recorder.so": {"PyInit__native"},
    "libsamebits_shortcut.so": {"__lxstat64", "__xstat64", "getcwd", "lstat64", "open64", "stat64"},
}


def platform_faults(wheel: Path) -> Iterator[str]:
    if not wheel.name.endswith(f"-py3-none-{PLATFORM}.whl"):
        yield f"its tag is not py3-none-{PLATFORM}"
    if wheel.stat().st_size >= MOST_BYTES:
        yield f"it has {wheel.stat().st_size} bytes, and the limit is {MOST_BYTES}"
    report = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    fits = re.search(
        r'is consistent with the following platform tag: "manylinux_(\d+)_(\d+)_', " ".join(report.split())
    )
    if not fits or (int(fits[1]), int(fits[2])) > NEWEST_GLIBC:
        yield f"auditwheel does not find it fit for {PLATFORM}:\n{report}"


def library_faults(files: list[Path]) -> Iterator[str]:
    names = {file.name for file in files}
    for name in INJECTED.keys() - names:
        yield f"it lacks {name}"
    for file in files:
        injected = file.parent.name == "samebits"
        for library in set(needed(file)) - (C_LIBRARY if injected else SYSTEM_LIBRARIES | names):
            yield f"{file.name} needs {library}"
        if injected and exported(file) != INJECTED.get(file.name):
            yield f"{file.name} exports {sorted(exported(file))}"


def main() -> None:
    wheel = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(wheel) as archive:
        archive.extractall(scratch)
        faults = [*platform_faults(wheel), *library_faults(elf_files(Path(scratch)))]
    if faults:
        sys.exit("\n".join(f"{wheel.name}: {fault}" for fault in faults))
    print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB; its tag, libraries and exports are right")


if __name__ == "__main__":
    main()
