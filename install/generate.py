"""Writes the man page and the completion scripts from the options' own descriptions.

Usage: generate.py SAMEBITS MAN_PAGE BASH FISH ZSH
"""

import sys
from pathlib import Path

import completions
import man_page
from description import describe


def main() -> None:
    program = describe(str(Path(sys.argv[1]).resolve()))
    renderers = (man_page.render, completions.bash, completions.fish, completions.zsh)
    for file, render in zip(sys.argv[2:], renderers, strict=True):
        Path(file).write_text("\n".join(render(program)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
