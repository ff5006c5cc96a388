"""Renders the man page."""

from description import Command, Option, Program

FILES = """\
.SH FILES
.TP
.I pyproject.toml
The table [tool.samebits] holds targets, commands and options for audit and gate.
.TP
.I samebits.lock
The findings and results that gate accepts.
.PP
The others lie under the prefix of the installation.
.TP
.I share/samebits/scenarios
Example scenarios, most of them a fault and its repair.
.TP
.I share/samebits/lua
Annotations of the scenario API, for the Lua language server.
.TP
.I share/doc/samebits
The manual."""


def _escaped(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("`", r"\(ga").replace("'", r"\(aq")
    text = "".join(character if character.isascii() else rf"\[u{ord(character):04X}]" for character in text)
    return "\n".join(r"\&" + line if line.startswith(".") else line or ".PP" for line in text.split("\n"))


def _verbatim(lines: list[str]) -> list[str]:
    return [".nf", *map(_escaped, lines), ".fi"]


def _option(option: Option) -> list[str]:
    names = ", ".join(rf"\fB{_escaped(name)}\fR" for name in option.names)
    return [".TP", names + (rf" \fI{_escaped(option.value)}\fR" if option.value else ""), _escaped(option.help)]


def _usages(command: Command) -> list[str]:
    return [f"samebits {command.name} {usage}" for usage in command.usages]


def _command(command: Command) -> list[str]:
    lines = [f".SS {_escaped(command.name)}", *_verbatim(_usages(command)), ".PP", _escaped(command.description)]
    return lines + [line for option in command.options for line in _option(option)]


def render(program: Program) -> list[str]:
    return [
        f'.TH SAMEBITS 1 "" "samebits {program.version}"',
        ".nh",
        ".ad l",
        ".SH NAME",
        r"samebits \- " + _escaped(program.summary.removeprefix("samebits ").removesuffix(".")),
        ".SH SYNOPSIS",
        *_verbatim([usage for command in program.commands for usage in _usages(command)]),
        ".SH COMMANDS",
        *(line for command in program.commands for line in _command(command)),
        ".SH EXIT STATUS",
        _escaped(program.exit_status),
        ".SH EXAMPLES",
        *_verbatim(program.examples),
        FILES,
    ]
