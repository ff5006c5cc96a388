"""Writes the man page and the completion scripts from the command's own help, so that they cannot drift from it.

Usage: generate.py SAMEBITS MAN_PAGE BASH FISH ZSH
"""

import sys
from pathlib import Path

import completions
import man_page
from command_help import read_program


def main() -> None:
    program = read_program(str(Path(sys.argv[1]).resolve()))
    renderers = (man_page.render, completions.bash, completions.fish, completions.zsh)
    for file, render in zip(sys.argv[2:], renderers, strict=True):
        Path(file).write_text("\n".join(render(program)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
