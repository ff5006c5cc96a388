"""The commands and options of a built samebits, as `samebits __describe` gives them."""

import json
import subprocess
from dataclasses import dataclass

FILES = ("FILE", "PATH")
FOLDERS = ("DIR",)


@dataclass(frozen=True)
class Option:
    names: list[str]  # the long one last
    value: str  # empty for a switch
    help: str
    choices: list[str]

    @property
    def takes_list(self) -> bool:
        return self.value.endswith(",...")


@dataclass(frozen=True)
class Command:
    name: str
    operands: str
    summary: str
    usages: list[str]  # what may follow `samebits NAME`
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


def describe(binary: str) -> Program:
    program = json.loads(subprocess.check_output([binary, "__describe"]))
    commands = [
        Command(**{**command, "options": [Option(**option) for option in command["options"]]})
        for command in program["commands"]
    ]
    return Program(**{**program, "commands": commands})
