"""Follows the commands that the program starts or execs, so that each Python among them is recorded and named."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from samebits.recorder import ranks, sites
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import GapKind, Outcome

# Environment variables that a process sets for the Pythons below it.
PARENT = "SAMEBITS_PARENT"
PARENT_RANK = "SAMEBITS_PARENT_RANK"
OWN_CHILD = "SAMEBITS_OWN_CHILD"  # the child's name if the user's own code started it, and otherwise empty

_WHAT = "child processes"
_BOOT = os.path.join(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))), "boot")
_ARGUMENTS_OF_FORK_EXEC, _ENVIRONMENT_OF_FORK_EXEC = 0, 5


def called_by_user() -> bool:
    """Whether the user's code made this call, directly or through the standard library or a notebook's magic."""
    for frame in sites.stack():
        owner = sites.owners[frame.f_code.co_filename]
        if owner not in (sites.Owner.STANDARD_LIBRARY, sites.Owner.JUPYTER):
            return owner is sites.Owner.USER
    return False


def is_python(command: str) -> bool:
    name = os.path.basename(command)
    return command == sys.executable or name.rstrip("0123456789.t") == "python"


def _isolating_option(arguments: Sequence[str]) -> str:
    """The option of a Python command line, if any, that keeps it from loading the recorder."""
    words = iter(arguments[1:])
    for word in words:
        if word in ("-", "--") or not word.startswith("-"):
            break
        for position, letter in enumerate("" if word.startswith("--") else word[1:], 2):
            if letter in "IES":
                return "-" + letter
            if letter in "cm":
                return ""
            if letter in "WX":  # which take a value
                if position == len(word):
                    next(words, None)
                break
    return ""


def _is_multiprocessing(arguments: Sequence[str]) -> bool:
    """Whether the command is one of multiprocessing's own, which get their names from the process object instead."""
    return any(word.startswith("from multiprocessing.") for word in arguments)


class Launches:
    def __init__(self, recorder: Recorder, on_ranked_child: Callable[[ranks.Rank], None]) -> None:
        self._recorder, self._on_ranked_child = recorder, on_ranked_child
        self._own_children = 0
        # These are added again to the environment of a child that is given its own.
        self._carried = {
            name: value
            for name, value in os.environ.items()
            if name.startswith("SAMEBITS_") or name == "PYTHONHASHSEED"
        }

    def install(self) -> None:
        import _posixsubprocess  # subprocess, multiprocessing and loky all start their commands through it

        wrap(_posixsubprocess, "fork_exec", self._fork_exec)
        wrap(os, "posix_spawn", self._posix_spawn)
        wrap(os, "posix_spawnp", self._posix_spawn)
        wrap(os, "system", self._system)
        wrap(os, "execv", self._exec)  # the other exec functions call these two
        wrap(os, "execve", self._exec)

    def export(self) -> None:
        """Tells future children this process's name and rank. Call it whenever those change."""
        told = {PARENT: self._recorder.trace.name, PARENT_RANK: ranks.assignments(os.environ), OWN_CHILD: ""}
        self._carried.update(told)
        os.environ.update(told)

    def _additions(self, command: Sequence[Any], given: Mapping[str, str], replaces: bool = False) -> dict[str, str]:
        """The variables that must be added to the `given` environment for `command` to be recorded."""
        additions = {name: value for name, value in self._carried.items() if name not in given}
        additions[PARENT_RANK] = self._carried[PARENT_RANK]
        path = [entry for entry in given.get("PYTHONPATH", "").split(os.pathsep) if entry != _BOOT]
        additions["PYTHONPATH"] = os.pathsep.join([_BOOT, *path] if any(path) else [_BOOT])
        preload, preloaded = self._carried.get("SAMEBITS_PRELOAD", ""), given.get("LD_PRELOAD", "")
        if preload not in preloaded:  # for the Pythons that a shell starts in turn
            additions["LD_PRELOAD"] = f"{preloaded}:{preload}" if preloaded else preload
        arguments = [os.fsdecode(word) for word in command]
        if _is_multiprocessing(arguments):
            return {**additions, OWN_CHILD: "", PARENT_RANK: ranks.assignments(given)}

        # The command that a launcher execs is the program, even if a library's code does the exec.
        own = called_by_user() or (replaces and self._recorder.trace.role != "helper")
        python = bool(arguments) and is_python(arguments[0])
        additions[OWN_CHILD] = "python" if own else ""
        if rank := ranks.rank_in(given, self._carried[PARENT_RANK]):
            if python:
                self._on_ranked_child(rank)
        elif own and python:
            self._own_children += 1  # numbered here, since the children may start up in any order
            if self._own_children > 1:
                additions[OWN_CHILD] += f"+{self._own_children}"
        if python and (own or rank) and (option := _isolating_option(arguments)):
            line = self._recorder.sites.here("launch").line
            what = f"the Python that {line.place()} starts" if line else "a Python that the launcher starts"
            self._recorder.gap(what, f"{option} keeps it from being recorded; start it without", GapKind.SERIOUS)
            additions[OWN_CHILD] = ""  # so that the child does not report it again
        return additions

    def _prepare(self, command: Sequence[Any], given: Mapping[Any, Any] | None, replaces: bool = False) -> Any:
        """Returns the environment for `command`. If `given` is None, it updates this process's own instead."""
        with self._recorder.guard(_WHAT):
            if given is None:
                for name, value in self._additions(command, os.environ, replaces).items():
                    os.putenv(name, value)  # os.environ stays as the program made it
                return None
            decoded = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
            return {**decoded, **self._additions(command, decoded, replaces)}
        return given

    def _fork_exec(self, original: Function, /, *args: Any) -> Any:
        entries = args[_ENVIRONMENT_OF_FORK_EXEC]
        given = None if entries is None else dict(entry.partition(b"=")[::2] for entry in entries)
        environment = self._prepare(args[_ARGUMENTS_OF_FORK_EXEC] or (), given)
        if environment is not None:
            entries = [os.fsencode(name) + b"=" + os.fsencode(value) for name, value in environment.items()]
        return original(*args[:_ENVIRONMENT_OF_FORK_EXEC], entries, *args[_ENVIRONMENT_OF_FORK_EXEC + 1 :])

    def _posix_spawn(self, original: Function, path: Any, command: Any, given: Any, /, **kwargs: Any) -> Any:
        return original(path, command, self._prepare(command, given), **kwargs)

    def _system(self, original: Function, command: Any) -> Any:
        self._prepare(["sh", "-c", command], None)
        return original(command)

    def _exec(self, original: Function, path: Any, argv: Any, env: Any = None) -> Any:
        """A successful exec runs no exit handler, so the trace must end before it."""
        recorder = self._recorder
        # execvp tries each folder on PATH in turn.
        if not isinstance(path, int) and not (os.path.isfile(path) and os.access(path, os.X_OK)):
            return original(path, argv) if env is None else original(path, argv, env)
        environment = self._prepare(argv, env, replaces=True)
        role = recorder.trace.role
        recorder.finish(Outcome.COMPLETED)
        try:
            return original(path, argv) if env is None else original(path, argv, environment)
        finally:  # it failed, and the program goes on
            recorder.restart_in_child(recorder.trace.name)
            recorder.trace.role = role
