"""Finds arrays that change while a worker holds them.

NumPy's writes cannot be seen one by one. So the arrays that a thread, a task or a child process can reach are digested
when it starts and when it ends.
"""

import functools
import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from samebits.recorder import reach, sharing, sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.sites import Site

_WHAT = "arrays that workers share"
_MOST_WORKERS = 256
_MOST_OBJECTS = 500
_MOST_BYTES = 32 << 20


def _scope(function: Any, args: Any, kwargs: Any) -> tuple[CodeType, list[reach.Held]] | None:
    """The code of the user's function that a worker runs, and its arguments, closure and globals."""
    while isinstance(function, functools.partial | MethodType):
        if isinstance(function, MethodType):
            function, args = function.__func__, (function.__self__, *args)
        else:
            function, args, kwargs = function.func, (*function.args, *args), {**function.keywords, **kwargs}
    if not isinstance(function, FunctionType) or sites.owners[function.__code__.co_filename] is not sites.Owner.USER:
        return None
    code = function.__code__
    held = [*zip(code.co_varnames, args, strict=False), *kwargs.items()]
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        held.append((name, _contents(cell)))
    return code, [*held, *reach.variables(function.__globals__)]


def _contents(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def _address(array: Any) -> int:
    """The array's address, or 0 if it is not in the host's memory."""
    if hasattr(array, "__array_interface__"):
        return int(array.__array_interface__["data"][0]) if array.ndim else 0
    return int(array.data_ptr()) if getattr(array, "is_cpu", False) and not array.is_sparse else 0


class _SharedArrays:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._workers = itertools.count()

    def install(self) -> None:
        wrap(threading.Thread, "start", self._start)
        self._recorder.after_import("concurrent.futures.thread", _WHAT, self._follow_pools)
        self._recorder.after_import("multiprocessing.process", _WHAT, self._follow_processes)

    def _start(self, original: Function, thread: Any) -> Any:
        target = getattr(thread, "_target", None)
        work = (target, thread._args, thread._kwargs) if target else (thread.run, (), {})
        with self._recorder.guard(_WHAT):
            if _scope(*work):
                thread.run = self._watched(thread.run, work)
        return original(thread)

    def _follow_pools(self, module: ModuleType) -> None:
        def submit(original: Function, pool: object, function: Function, /, *args: Any, **kwargs: Any) -> Any:
            if type(pool).__name__ != "InterpreterPoolExecutor":  # which pickles its tasks
                function = self._watched(function, (function, args, kwargs))
            return original(pool, function, *args, **kwargs)

        wrap(module.ThreadPoolExecutor, "submit", submit)

    def _follow_processes(self, module: ModuleType) -> None:
        def run(original: Function, process: Any) -> Any:
            started_at = self._recorder.sites.at("start", self._recorder.sites.outer_frames)
            with self._watching((process._target, process._args, process._kwargs), started_at, process=True):
                return original(process)

        wrap(module.BaseProcess, "run", run)

    def _watched(self, function: Function, work: tuple[Any, Any, Any]) -> Function:
        if next(self._workers) >= _MOST_WORKERS:
            return function
        started_at = self._recorder.sites.here("start")

        def watched(*args: Any, **kwargs: Any) -> Any:
            with self._watching(work, started_at, process=False):
                return function(*args, **kwargs)

        return watched

    @contextmanager
    def _watching(self, work: tuple[Any, Any, Any], started_at: Site, process: bool) -> Iterator[None]:
        recorder, begin = self._recorder, sharing.now()
        arrays: list[tuple[str, Any, int, int]] = []
        with recorder.guard(_WHAT):
            if scope := _scope(*work):
                site = recorder.sites.at("worker", (sites.describe(scope[0], scope[0].co_firstlineno),))
                arrays = list(self._arrays(scope[1], process))
        yield
        with recorder.guard(_WHAT):
            for label, array, memory, before in arrays:
                if (after := values.digest(array)) != before:
                    sharing.report(
                        recorder, site, memory, label, begin, before=before, after=after, started_at=started_at
                    )

    def _arrays(self, scope: list[reach.Held], process: bool) -> Iterator[tuple[str, Any, int, int]]:
        budget = _MOST_BYTES
        name = sharing.shared_mappings() if process else functools.partial(sharing.within_process, self._recorder)
        for label, found in itertools.islice(reach.held(scopes=[scope]), _MOST_OBJECTS):
            if (
                values.array_kind(found)
                and (address := _address(found))
                and found.nbytes <= budget
                and (memory := name(address))
            ):
                budget -= found.nbytes
                yield label, found, memory, values.digest(found)


def install(recorder: Recorder) -> None:
    _SharedArrays(recorder).install()
