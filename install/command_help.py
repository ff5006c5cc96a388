"""Reads the commands and options of a built samebits from its own help."""

import json
import re
import subprocess
from dataclasses import dataclass

COMMAND_LINE = re.compile(r"^  ([a-z-]+) ?(.*?) {2,}(\S.*)$", re.MULTILINE)
OPTION_START = re.compile(r"^  (?=-)", re.MULTILINE)
NAMES = r"(?:(?P<short>-\w) \[ )?(?P<long>--[\w-]+)(?: \])?"
VALUE = r"(?P<value>[^\sa-z]+|\S+\|\S+)"  # FILE, or text|json
OPTION = re.compile(rf"{NAMES}(?: {VALUE})?\s+(?P<help>.*)", re.DOTALL)
FILES = ("FILE", "PATH")
FOLDERS = ("DIR",)


@dataclass(frozen=True)
class Option:
    names: list[str]  # the long one last
    value: str  # empty for a flag
    help: str
    choices: list[str]


@dataclass(frozen=True)
class Command:
    name: str
    operands: str
    summary: str
    usages: list[str]
    description: str
    options: list[Option]
    choices: list[str]  # of its operand


@dataclass(frozen=True)
class Program:
    version: str
    summary: str
    commands: list[Command]
    examples: list[str]
    exit_status: str


class _Reader:
    def __init__(self, binary: str) -> None:
        self._binary = binary

    def output(self, *arguments: str) -> str:
        return subprocess.run([self._binary, *arguments], stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout

    def choices(self, command: str, option: str, value: str) -> list[str]:
        if "|" in value:
            return [choice.split("[")[0] for choice in value.split("|")]
        if not value or value in FILES + FOLDERS:
            return []
        # A value that resembles no choice makes the command list them all.
        line = [self._binary, command, option, "?" * 20, "--help"]
        listed = re.search(r"choose from (.*)", subprocess.run(line, capture_output=True, encoding="utf-8").stderr)
        return re.split(r", | and | or ", listed[1]) if listed else []

    def option(self, command: str, text: str) -> Option:
        match = OPTION.fullmatch(text)
        if not match:
            raise ValueError(f"cannot read this option of `samebits {command} --help`: {text}")
        value = match["value"] or ""
        names = [name for name in (match["short"], match["long"]) if name]
        return Option(names, value, " ".join(match["help"].split()), self.choices(command, match["long"], value))

    def command(self, name: str, operands: str, summary: str) -> Command:
        introduction, options = self.output(name, "--help").split("\nOptions:\n")
        usage, description = introduction.removeprefix("Usage:").split("\n\n", 1)
        rules = json.loads(self.output("explain", "--format", "json"))["rules"] if "RULE" in operands else []
        return Command(
            name,
            operands.strip(),
            summary,
            [line.strip() for line in usage.splitlines()],
            description.strip(),
            [self.option(name, text) for text in OPTION_START.split(options)[1:]],
            [rule["rule"] for rule in rules],
        )


def read_program(binary: str) -> Program:
    reader = _Reader(binary)
    paragraphs = reader.output("--help").split("\n\n")

    def section(title: str) -> str:
        (found,) = (paragraph for paragraph in paragraphs if paragraph.startswith(title))
        return found.removeprefix(title)

    return Program(
        version=reader.output("--version").split()[1],
        summary=paragraphs[0],
        commands=[reader.command(*row) for row in COMMAND_LINE.findall(section("Commands:"))],
        examples=[line.strip() for line in section("Examples:\n").splitlines()],
        exit_status=section("Exit status: ").splitlines()[0],
    )
