"""Makes a wheel self-contained: adds the shared libraries that its command needs, their licences and the manylinux tag.

`auditwheel repair` cannot do this. It never bundles libstdc++, and it hides a command behind a Python script, which
would add Python's start to each of the command's child processes.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from manylinux import PLATFORM, SYSTEM_LIBRARIES, elf_files, needed
from private_runtime import make_runtime_private

BUNDLED = "lib/samebits/bundled"
SYSTEM_DRIVERS = b"/etc/OpenCL/vendors"
# Packages whose code is compiled in, and so is no file of the wheel.
COMPILED_IN = ["libboost-headers", "nlohmann_json", "opencl-headers", "tomlplusplus", "xtensor", "xtl"]


def run(*line: str | Path) -> None:
    subprocess.run(line, check=True)


def own_name(library: str) -> str:
    """OpenCL drivers are loaded into the command. They must still get the system's libstdc++, which may be newer."""
    return "samebits-" + library


def bundle_libraries(command: Path, folder: Path, places: list[Path]) -> list[Path]:
    """Copies what the command needs, directly or not, into the folder. Gives the originals."""
    folder.mkdir()
    originals = []
    waiting = [command]
    while waiting:
        file = waiting.pop()
        for library in sorted(set(needed(file)) - SYSTEM_LIBRARIES):
            run("patchelf", "--replace-needed", library, own_name(library), file)
            copy = folder / own_name(library)
            if copy.exists():
                continue
            original = next((place / library for place in places if (place / library).exists()), None)
            if original is None:
                sys.exit(f"{file.name} needs {library}, which is in none of {', '.join(map(str, places))}")
            run("x86_64-conda-linux-gnu-strip", "--strip-unneeded", "-o", copy, original)
            run("patchelf", "--set-soname", copy.name, copy)
            run("patchelf", "--set-rpath", "$ORIGIN", copy)
            originals.append(original.resolve())
            waiting.append(copy)
    run("patchelf", "--set-rpath", f"$ORIGIN/../{BUNDLED}", command)
    return originals


def use_system_drivers(loader: Path, tools: Path) -> None:
    """conda-forge's loader looks for drivers under its own prefix. This rewrites the path as conda itself does."""
    built_in = bytes(tools) + SYSTEM_DRIVERS
    code = loader.read_bytes()
    if built_in + b"\0" not in code:
        sys.exit(f"{loader.name} does not name {built_in.decode()}; find out where this loader looks for drivers")
    loader.write_bytes(code.replace(built_in + b"\0", SYSTEM_DRIVERS.ljust(len(built_in) + 1, b"\0")))


def add_licences(folder: Path, bundled: list[Path], tools: Path, sources: Path) -> None:
    for record in (tools / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if package["name"] in COMPILED_IN or any(tools / file in bundled for file in package["files"]):
            texts = "share/licenses/libstdc++" if package["name"] == "libstdcxx" else "info/licenses"
            name = f"{package['name']}-{package['version']}"
            shutil.copytree(Path(package["extracted_package_dir"], texts), folder / name)
    for notice in sources.glob("*/debian/copyright"):
        shutil.copy(notice, folder / notice.parents[1].name)
    shutil.copy("/usr/share/doc/librandom123-dev/copyright", folder / "random123")
    for name in ("Apache-2.0", "GPL-3", "LGPL-2.1"):  # some notices only refer to these
        shutil.copy(Path("/usr/share/common-licenses", name), folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("destination", type=Path)
    for folder in ("--tools", "--libraries", "--sources"):
        parser.add_argument(folder, type=Path, required=True, help="as in scripts/wheel")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        run(sys.executable, "-m", "wheel", "unpack", "--dest", scratch, arguments.wheel)
        (root,) = Path(scratch).iterdir()
        (data,) = root.glob("*.data")
        (metadata,) = root.glob("*.dist-info")

        # The data folder is the prefix. There the command's path to its libraries holds in the wheel too, where
        # auditwheel follows it.
        prefix = data / "data"
        (data / "scripts").rename(prefix / "bin")
        for file in elf_files(prefix):
            run("x86_64-conda-linux-gnu-strip", "--strip-unneeded", file)
            run("patchelf", "--remove-rpath", file)
        places = [arguments.libraries / "lib", arguments.tools / "lib"]
        bundled = bundle_libraries(prefix / "bin/samebits", prefix / BUNDLED, places)
        for file in [prefix / "bin/samebits", *(prefix / BUNDLED).iterdir()]:
            make_runtime_private(file)
        use_system_drivers(prefix / BUNDLED / own_name("libOpenCL.so.1"), arguments.tools)
        add_licences(metadata / "licenses/third-party", bundled, arguments.tools, arguments.sources)

        tags = metadata / "WHEEL"
        tags.write_text(tags.read_text().replace("-linux_x86_64", f"-{PLATFORM}"))
        arguments.destination.mkdir()
        run(sys.executable, "-m", "wheel", "pack", "--dest-dir", arguments.destination, root)


if __name__ == "__main__":
    main()
