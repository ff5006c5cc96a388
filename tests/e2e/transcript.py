"""Runs the `console` blocks of a page of the manual, and checks that each command prints what the page quotes."""

import os
import re
import shlex
import subprocess
from pathlib import Path

END = "--- end of a command ---"
# Digests, commit ids, long fractions and the sizes of differences depend on the processor or on chance.
VARIABLE = re.compile(r"\b[0-9a-f]{16}\b|(?<=--rev )[0-9a-f]{7,}|\d+\.\d{4,}|(?<=about )[\d.e-]+")


def commands_of(page: Path) -> list[tuple[str, list[str]]]:
    """Each line after a `$ ` prompt, with the output that is quoted below it."""
    text = "".join(re.findall(r"^```console\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))
    parts = [part.splitlines() for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
    return [(command, quoted) for command, *quoted in parts]


def check_transcript(page: Path, samebits, env: dict[str, str] | None = None) -> str:
    """Runs the commands in one shell, in the test's folder, and gives all that they printed.

    The quoted lines must appear in order. A page may leave lines out, and an ellipsis stands for any text.
    """
    commands = commands_of(page)
    assert commands, f"{page.name} has no console block"
    script = "".join(f'{command}\nstatus=$?; echo "{END}"; (exit $status)\n' for command, _ in commands)
    identity = {f"GIT_{role}_{field}": "test" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}
    environment = {**os.environ, **identity, "GIT_CONFIG_GLOBAL": os.devnull, **(env or {})}
    # A function, since putting the command's folder on PATH could also change which python3 runs.
    prelude = f'exec 2>&1; samebits() {{ {shlex.quote(str(samebits.binary))} "$@"; }}'
    printed = subprocess.run(
        ["bash", "-c", f"{prelude}\n{script}"],
        cwd=samebits.folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        check=False,
    ).stdout
    for (command, quoted), output in zip(commands, printed.split(END)[:-1], strict=True):
        lines = iter(VARIABLE.sub("#", output).splitlines())
        for line in (line for line in quoted if line not in ("", "…")):
            pattern = ".*".join(map(re.escape, VARIABLE.sub("#", line).split("…")))
            assert any(re.fullmatch(pattern, real) for real in lines), f"`{command}` lacks\n{line}\nin\n{output}"
    return printed
