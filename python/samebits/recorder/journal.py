"""What every part of the recorder needs: the trace, the current step and thread, and guards around its own code."""

import functools
import sys
import threading
from collections.abc import Callable
from types import MethodType, ModuleType, TracebackType
from typing import Any

from samebits.recorder import hooks
from samebits.recorder.native import GapKind, TraceError, extension
from samebits.recorder.settings import Settings
from samebits.recorder.sites import Site, Sites
from samebits.recorder.trace import Trace


class Context(threading.local):
    """What the current thread is doing."""

    def __init__(self) -> None:
        self.thread = 0
        self.strand = 0  # the thread, or its task, since a pool hands out tasks in no fixed order
        self.ordinals: dict[int, int] = {}
        self.ordinals_step = -1
        self.muted = 0  # above 0 inside a draw or a compiled region, whose parts are not recorded
        self.probing = False  # the recorder is calling the program's code, which must consume no reading or seed
        self.evaluating = 0
        self.synthesis: set[str] | None = None  # while a dataset generates samples: the seeds that it has used
        self.frozen_draws: list[dict[str, Any]] | None = None  # collects host draws while a function is traced
        # The draws so far, while a library call fits an estimator's clones.
        self.drawn_in_call: set[object] | None = None
        self.helps_a_call = False  # that call began in another thread or process, whose draws are unknown
        self.is_tracing: Callable[[], bool] = lambda: True  # false in a callback that compiled code makes


@functools.cache
def _complain(failure: str) -> None:
    """Prints each failure once. A trace that cannot be written only shows as cut short, without the reason."""
    print(f"samebits: {failure}", file=sys.stderr)


class _Guard:
    def __init__(self, journal: "Journal", what: str) -> None:
        self._journal, self._what = journal, what

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if not isinstance(error, Exception):
            return False
        self._journal.failed(self._what, error)
        return True


class Journal:
    def __init__(self, settings: Settings, name: str, role: str, rank: int) -> None:
        self.settings = settings
        self.details = {**settings.for_header(), "python": sys.version.split()[0]}  # becomes Header.settings
        self.trace = Trace(settings, self.details, name, role, rank)
        self.context = Context()
        self.sites = Sites()
        self.step = -1  # the set-up
        # Returns the identity of the next execution of a site in this step.
        self.identity: Callable[[Site], int] = MethodType(extension.next_identity, self)
        self._gaps: set[str] = set()
        # Adapters append to these.
        self.evaluation_tests: list[Callable[[], bool]] = []
        self.on_thread_start: list[Callable[[], None]] = []
        self.on_thread_end: list[Callable[[], object]] = []
        self.on_fork: list[Callable[[], None]] = []  # called in the child
        self.on_crash: list[Callable[[BaseException], None]] = []  # with the exception that ends the program
        self.on_finish: list[Callable[[], object]] = []

    def evaluating(self) -> bool:
        for test in self.evaluation_tests:
            if test():
                return True
        return self.context.evaluating > 0

    def gap(self, what: str, why: str, kind: GapKind = GapKind.GENERAL) -> None:
        """Records that `what` was not observed, and why. Only the first call for each `what` counts."""
        if what not in self._gaps:
            self._gaps.add(what)
            try:
                self.trace.emit("gap", what=what, why=why, kind=kind)
            except Exception as error:
                _complain(str(error))

    def failed(self, what: str, error: Exception) -> None:
        """Records a failure as a gap. Hot paths call this from `except`, which is cheaper than entering a guard."""
        kind = GapKind.GENERAL
        if isinstance(error, TraceError):  # an event was lost, as when the native module is of another build
            _complain(str(error))
            kind = GapKind.SERIOUS
        self.gap(what, f"the recorder failed there: {type(error).__name__}: {error}", kind)

    def guard(self, what: str) -> _Guard:
        """Turns a failure of the recorder's own code into a gap. Never call the program's code inside it."""
        return _Guard(self, what)

    def guarded(self, what: str, callback: hooks.Function) -> hooks.Function:
        """Wraps a callback of ours that a library will call, so that a failure is a gap and returns None."""

        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return callback(*args, **kwargs)
            except Exception as error:
                self.failed(what, error)
                return None

        return call

    def after_import(self, module: str, what: str, install: Callable[[ModuleType], None]) -> None:
        """Calls `install` once `module` has been imported. If that fails, `what` is reported as not checked."""
        hooks.after_import(module, self.guarded(what, install))

    def observe(self, owner: Any, name: str, what: str, after: hooks.Function) -> None:
        """Calls `after(result, *args, **kwargs)`, guarded, whenever the function returns."""

        def around(original: hooks.Function, /, *args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            try:
                after(result, *args, **kwargs)
            except Exception as error:
                self.failed(what, error)
            return result

        hooks.wrap(owner, name, around, shielded=False)
