"""Prints the files to compile so that every source on standard input is covered, largest first. NUL separates names.

Usage: translation_units.py BUILD_FOLDER, from the top of the checkout.
"""

import json
import re
import sys
from pathlib import Path


def sources_of(unit: Path) -> set[Path]:
    included = re.findall(r"^#include<(.*\.cpp)>$", unit.read_text(), re.MULTILINE)
    return {Path(name).resolve() for name in included} or {unit}


def main() -> None:
    uncovered = {Path(name).resolve() for name in sys.stdin.read().split("\0") if name}
    commands = json.loads((Path(sys.argv[1]) / "compile_commands.json").read_text())
    units = {Path(command["directory"], command["file"]).resolve() for command in commands}
    covers = {unit: sources_of(unit) & uncovered for unit in sorted(units) if unit.exists()}
    for unit in sorted(covers, key=lambda unit: -len(covers[unit])):
        if covers[unit] & uncovered:
            uncovered -= covers[unit]
            print(unit, end="\0")
    # clang-tidy infers a command for these.
    for source in sorted(uncovered):
        print(source, end="\0")


if __name__ == "__main__":
    main()
