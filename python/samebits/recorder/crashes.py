"""Reports the threads, tasks and child processes that failed while the program went on."""

import os
import signal
from types import ModuleType
from typing import Any

from samebits.recorder.core import Recorder, describe_error
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.launches import called_by_user, is_python

_WHAT = "failures of workers"
# Signals that count as a crash. The others are requests to stop.
_DEADLY = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT, signal.SIGKILL)


class Crashes:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._unasked: dict[int, tuple[object, BaseException]] = {}  # failed tasks, kept alive so that ids stay unique
        self._watched: set[int] = set()  # children that this process has not killed

    def install(self) -> None:
        recorder = self._recorder
        recorder.on_fork += [self._unasked.clear, self._watched.clear]
        recorder.on_finish.append(self._report_unasked)
        wrap(os, "kill", self._kill)
        wrap(os, "killpg", self._kill_group)
        recorder.after_import("concurrent.futures._base", _WHAT, self._follow_futures)
        recorder.after_import("multiprocessing.pool", _WHAT, self._follow_pool_results)
        recorder.after_import("subprocess", _WHAT, self._follow_commands)
        for module in ("multiprocessing.popen_fork", "multiprocessing.popen_forkserver"):
            recorder.after_import(module, _WHAT, self._follow_exits)

    def raised(self, who: str, error: BaseException, own: bool) -> None:
        """Reports a worker's exception. `own` says that the user's code started the worker.

        A library's worker counts as a crash only if it failed in the user's code, and is otherwise a gap.
        """
        if isinstance(error, SystemExit) and not error.code:
            return
        if isinstance(error, SystemExit) and error.__context__:  # as in the workers of torch.multiprocessing
            error = error.__context__
        if isinstance(error, KeyboardInterrupt):  # Jupyter interrupts a kernel's workers before it shuts them down
            return
        with self._recorder.guard(_WHAT):
            fields = describe_error(error)
            if own or "file" in fields:
                self.report(who, **fields)
            else:
                self._recorder.gap(f"{who} of a library", f"it ended with {fields['message']}")

    def report(self, who: str, **fields: Any) -> None:
        with self._recorder.guard(_WHAT):
            self._recorder.trace.emit("crash", who=who, **fields)

    def watch(self, pid: int) -> None:
        """Reports it if a signal kills this child, which the child cannot do itself."""
        self._watched.add(pid)

    def _kill(self, original: Function, pid: int, number: int, /) -> Any:
        if number:
            self._watched.discard(pid)
        return original(pid, number)

    def _kill_group(self, original: Function, group: int, number: int, /) -> Any:
        if number:
            self._watched.discard(group)
        return original(group, number)

    def _waited_for(self, _: object, child: Any, /, *args: Any, **kwargs: Any) -> None:
        if child.returncode is not None and child.pid in self._watched:
            self._watched.discard(child.pid)
            if -child.returncode in _DEADLY:
                self.report("a worker process", message=f"it was killed by {signal.Signals(-child.returncode).name}")

    def _follow_exits(self, module: ModuleType) -> None:
        self._recorder.observe(module.Popen, "poll", _WHAT, self._waited_for)

    def _follow_commands(self, module: ModuleType) -> None:
        def started(_: None, child: Any, /, *args: Any, **kwargs: Any) -> None:
            if isinstance(child.args, list | tuple) and is_python(os.fsdecode(child.args[0])) and called_by_user():
                self.watch(child.pid)

        self._recorder.observe(module.Popen, "__init__", _WHAT, started)
        for name in ("poll", "wait"):
            self._recorder.observe(module.Popen, name, _WHAT, self._waited_for)

    # A pool hands a task's exception to whoever asks for the result. It is lost if nobody does.

    def _follow_tasks(self, task_type: type, *ways_to_ask: str) -> None:
        def made(_: None, task: Any, /, *args: Any, **kwargs: Any) -> None:
            task._samebits_unasked = called_by_user()

        def ask(original: Function, task: Any, /, *args: Any, **kwargs: Any) -> Any:
            task._samebits_unasked = False
            self._unasked.pop(id(task), None)
            return original(task, *args, **kwargs)

        self._recorder.observe(task_type, "__init__", _WHAT, made)
        for name in ways_to_ask:
            wrap(task_type, name, ask)

    def _failed(self, task: object, error: object) -> None:
        if getattr(task, "_samebits_unasked", False) and isinstance(error, BaseException):
            self._unasked[id(task)] = task, error

    def _follow_futures(self, module: ModuleType) -> None:
        def set_exception(original: Function, future: object, exception: object) -> Any:
            self._failed(future, exception)
            return original(future, exception)

        self._follow_tasks(module.Future, "result", "exception")
        wrap(module.Future, "set_exception", set_exception)

    def _follow_pool_results(self, module: ModuleType) -> None:
        def set_result(original: Function, task: Any, index: int, outcome: tuple[bool, object]) -> Any:
            if not outcome[0] and not task._error_callback:
                self._failed(task, outcome[1])
            return original(task, index, outcome)

        self._follow_tasks(module.ApplyResult, "get", "successful")
        wrap(module.ApplyResult, "_set", set_result)
        wrap(module.MapResult, "_set", set_result)

    def _report_unasked(self) -> None:
        for _, error in list(self._unasked.values()):
            self.raised("a task whose result nobody asked for", error, own=True)
