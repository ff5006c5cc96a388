"""Writes a C++ file that holds an OpenCL program with its includes expanded.

Usage: embed.py ROOT PROGRAM OUTPUT DEPFILE COMPILER...
"""

import re
import subprocess
import sys
from pathlib import Path

INCLUDE = re.compile(r'^#include (?:"(.+)"|<(.+)>)$')


def library_header(name: str, compiler: list[str]) -> str:
    """Preprocesses a library's header as an OpenCL compiler would, so that a run needs no headers installed."""
    flags = ["-E", "-P", "-x", "c", "-undef", "-D__OPENCL_VERSION__=120", "-DR123_STATIC_INLINE=static inline", "-"]
    source = f"#include <{name}>\n"
    return subprocess.run(compiler + flags, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def expand(path: Path, root: Path, compiler: list[str], read: set[Path]) -> str:
    read.add(path)
    lines = []
    for line in path.read_text(encoding="utf-8").splitlines():
        match = INCLUDE.match(line)
        if match and match[1]:
            lines.append(expand(root / match[1], root, compiler, read))
        elif match and match[2].startswith("Random123/"):
            lines.append(library_header(match[2], compiler))
        elif not match and line != "#pragma once":
            lines.append(line)
    return "\n".join(lines)


def main() -> None:
    root, program, output, depfile = (Path(argument) for argument in sys.argv[1:5])
    read: set[Path] = set()
    source = expand(program, root, sys.argv[5:], read)
    definition = f'extern const char kProgramSource[] = R"opencl({source}\n)opencl";'
    output.write_text(f"namespace samebits::ops::opencl {{\n{definition}\n}}\n", encoding="utf-8")
    paths = " ".join(str(path).replace(" ", "\\ ") for path in sorted(read))
    depfile.write_text(f"{output}: {paths}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
