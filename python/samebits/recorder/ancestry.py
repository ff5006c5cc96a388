"""Gives each process, and each task of a pool, a key that is the same in every run, from its first line on.

Pinned seeds, replayed clock readings and perturbed draws are all looked up under this key. The trace's name will not
do: a process learns it only after it has imported the program, and a pool's worker gets its tasks in no fixed order.

A child's key is derived from its parent's and from how many such children the parent has started. It reaches the child
through the environment, or by a fork. A pool's task gets a key from the pool's queue and a *ticket*, its position in
that queue, whichever worker runs it.
"""

import collections
import os
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from samebits.recorder import sites
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.journal import Journal
from samebits.recorder.native import MASK, combine, digest_text

_VARIABLE = "SAMEBITS_ANCESTRY"
_WHAT = "child processes"


def _task_queue(process: object) -> object:
    """A pool worker's task queue, which every kind of pool passes as the first argument. None for other processes."""
    arguments = getattr(process, "_args", ())
    return (
        arguments[0] if arguments and hasattr(type(arguments[0]), "put") and hasattr(arguments[0], "_reader") else None
    )


class Ancestry:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.key = combine(int(os.environ.get(_VARIABLE, 0)), journal.trace.rank + 1)
        self._counts: collections.Counter[object] = collections.Counter()
        self._queue_names: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
        self._queue = 0  # in a pool's worker: the key of its task queue, and that queue's reading end
        self._reader: object = None
        self.on_change: list[Callable[[], None]] = []  # called in a forked child, and at the start of a task
        self.on_task: list[Callable[[], None]] = []
        self.before_message: list[Callable[[], None]] = []  # a worker may be killed once it has sent a message

    def install(self) -> None:
        journal = self._journal
        self.key = combine(self.key, self._ticket(self.key))  # a shell may start several with one inherited key
        os.environ[_VARIABLE] = str(self.key)
        os.register_at_fork(before=lambda: self._counts.update(["fork"]), after_in_child=self._forked)
        journal.after_import("subprocess", _WHAT, lambda module: wrap(module.Popen, "__init__", self._start_command))
        journal.after_import("multiprocessing.process", _WHAT, self._follow_processes)
        journal.after_import("multiprocessing.connection", _WHAT, self._follow_connections)

    def next(self, what: int | str) -> int:
        """A key for the next occurrence of `what` in this strand, the same in every run."""
        context = self._journal.context
        strand = MASK if context.probing else context.strand
        count = self._counts[what, strand] = self._counts[what, strand] + 1
        return combine(self.key, strand, digest_text(what) if isinstance(what, str) else what, count)

    def _ticket(self, queue: int) -> int:
        """The next number of a counter that all processes of the run share. Appending to a file is atomic."""
        file = os.open(f"{self._journal.settings.scratch}/{queue:x}.tickets", os.O_CREAT | os.O_WRONLY | os.O_APPEND)
        try:
            os.write(file, b".")
            return os.lseek(file, 0, os.SEEK_CUR)
        finally:
            os.close(file)

    def _become(self, key: int) -> None:
        self.key = key
        self._counts.clear()
        for callback in self.on_change:
            callback()

    def _forked(self) -> None:
        with self._journal.guard(_WHAT):
            self._become(combine(self.key, self._counts["fork"]))

    def _start_command(self, original: Function, /, *args: Any, **kwargs: Any) -> None:
        # Libraries' commands are counted separately: one may start a compiler in one run and use its cache in the next.
        child = os.environ[_VARIABLE] = str(self.next(f"command of {sites.caller().name}"))
        if isinstance(kwargs.get("env"), dict) and _VARIABLE in kwargs["env"]:
            kwargs["env"] = {**kwargs["env"], _VARIABLE: child}
        original(*args, **kwargs)

    def _follow_processes(self, module: ModuleType) -> None:
        def start(original: Function, process: Any) -> Any:
            os.environ[_VARIABLE] = str(self.next("process"))
            if (queue := _task_queue(process)) is not None:
                if queue not in self._queue_names:
                    self._queue_names[queue] = self.next("queue")
                process._samebits_queue = self._queue_names[queue]
            return original(process)

        def run(original: Function, process: Any, /, *args: Any, **kwargs: Any) -> Any:
            self._queue = getattr(process, "_samebits_queue", 0)
            self._reader = getattr(_task_queue(process), "_reader", None)
            return original(process, *args, **kwargs)

        wrap(module.BaseProcess, "start", start)
        wrap(module.BaseProcess, "_bootstrap", run)

    def _follow_connections(self, module: ModuleType) -> None:
        journal = self._journal

        def receive(original: Function, connection: object, /, *args: Any, **kwargs: Any) -> Any:
            message = original(connection, *args, **kwargs)
            if connection is self._reader and journal.trace.pooled:
                with journal.guard(_WHAT):
                    self._begin_task()
            return message

        def send(original: Function, /, *args: Any) -> Any:
            if journal.trace.role == "helper":
                with journal.guard(_WHAT):
                    for callback in self.before_message:
                        callback()
            return original(*args)

        wrap(module.Connection, "_recv_bytes", receive)
        wrap(module.Connection, "_send_bytes", send)

    def _begin_task(self) -> None:
        """Takes the new task's key. The worker still holds the queue's lock, so tickets follow the tasks' order."""
        task = combine(self._queue, self._ticket(self._queue), 0)
        context = self._journal.context
        context.strand, context.ordinals = task, {}
        self._become(task)
        for callback in self.on_task:
            callback()
