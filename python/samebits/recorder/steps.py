"""Counts training steps, and ends the run at --max-steps."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable
from time import monotonic
from typing import NoReturn

from samebits.recorder.journal import Journal


class Steps:
    """Adapters call `begin_training` when an optimizer is made, and `before_update` and `after_update` at its step."""

    def __init__(self, journal: Journal, finish: Callable[[bool], None]) -> None:
        self._journal, self._finish = journal, finish
        self._marked = False
        self._deadline = monotonic() + journal.settings.time_budget
        self.on_step: list[Callable[[], None]] = []
        self.on_training: list[Callable[[], None]] = []
        self.before_stop: list[Callable[[], None]] = []

    @property
    def current(self) -> int:
        return self._journal.step

    def begin_training(self) -> None:
        trace = self._journal.trace
        if trace.pooled:
            self._journal.details["trains"] = "yes"
        elif trace.role == "helper" and trace.worker < 0:
            trace.role = "main"
        if self.current < 0:
            self._advance()

    def training(self) -> None:
        """Announces that the data loaded since the last update is being trained on."""
        with self._journal.guard("steps"):
            for callback in self.on_training:
                callback()

    def before_update(self) -> None:
        # Stop before the next update, not after the last one, so that the program can save a checkpoint in between.
        self.begin_training()
        self.training()
        if not self._marked:
            self._stop_at_limit()

    def after_update(self) -> None:
        if not self._marked:
            self._advance()

    def mark(self) -> None:
        # An optimizer's step may have come before the first call of samebits.step(), and ended this step already.
        already_counted = not self._marked and self.current == 1
        self._marked = True
        self.begin_training()
        if not already_counted:
            self._advance()
        self._stop_at_limit()

    def is_out_of_time(self) -> bool:
        return monotonic() > self._deadline and threading.current_thread() is threading.main_thread()

    def stop_out_of_time(self) -> NoReturn:
        reach = f"{self.current} steps" if self.current > 1 else "what came before"
        seconds = self._journal.settings.time_budget
        why = f"the eager run was stopped after {seconds:g} s, and covers only {reach}"
        self._journal.gap("eager mode in later steps", why)
        self._stop(out_of_time=True)

    def _advance(self) -> None:
        self._journal.step += 1
        with self._journal.guard("steps"):
            if self.current > 0:
                self._journal.trace.open()
            self._journal.trace.emit("step", step=self.current)
            for callback in self.on_step:
                callback()

    def _stop_at_limit(self) -> None:
        limit = self._journal.settings.max_steps
        if limit is not None and self.current >= limit and self._journal.trace.role != "helper":
            self._stop()

    def _stop(self, out_of_time: bool = False) -> NoReturn:
        """Exits as a preempted job would. An exception could be caught, and its handlers could save checkpoints."""
        for callback in self.before_stop:
            with self._journal.guard("the end of the run"):
                callback()
        self._finish(out_of_time)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        with contextlib.suppress(ValueError):  # only the main thread may set a signal handler
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # data loaders raise when a worker dies
        try:
            if multiprocessing := sys.modules.get("multiprocessing"):
                for child in multiprocessing.active_children():
                    child.kill()
        finally:
            os._exit(0)
