"""Follows the program into its threads, its child processes and its ranks, and names each alike in every run."""

import atexit
import itertools
import os
import sys
import threading
from types import ModuleType
from typing import Any

from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import Outcome, combine
from samebits.recorder.sites import Frame

_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
_POOLS = ("multiprocessing.pool", "concurrent.futures.process", "loky.process_executor")
_PARENT = "SAMEBITS_PARENT"
_PARENT_RANK = "SAMEBITS_PARENT_RANK"


def _launcher_rank() -> str:
    """Such as "RANK=3"."""
    return next((f"{name}={os.environ[name]}" for name in _RANK_VARIABLES if os.environ.get(name, "").isdigit()), "")


def _child_name(parent: str, child: str) -> str:
    return f"{parent}/{child}" if parent else child


def place_in_run() -> tuple[str, str, int]:
    """The name, role and rank of a process that has just started."""
    given = _launcher_rank()
    rank = int(given.partition("=")[2]) if given else -1
    if given and given != os.environ.get(_PARENT_RANK):
        return f"rank{rank}", "rank", rank
    if _PARENT not in os.environ:
        return "", "main", -1
    # Libraries start their workers with -c or -m.
    role = "helper" if sys.argv[0] in ("-c", "-m") or sys.argv[0].endswith("__main__.py") else "main"
    return _child_name(os.environ[_PARENT], "python"), role, rank


def learn_rank(recorder: Recorder, rank: int) -> None:
    """For launchers that tell the program its rank in some other way than the environment."""
    recorder.trace.rank, recorder.trace.role = rank, "rank"


class _Follower:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._forks = 0
        self._children = itertools.count()
        self._threads = itertools.count(1)
        self._tasks: dict[int, int] = {}

    def install(self) -> None:
        recorder = self._recorder
        self._export()
        os.register_at_fork(before=self._count_fork, after_in_child=self._after_fork)
        atexit.register(self._at_exit)
        wrap(os, "_exit", self._exit)
        wrap(threading.Thread, "start", self._start_thread)
        wrap(threading.Thread, "_bootstrap_inner", self._run_thread)
        recorder.after_import("concurrent.futures.thread", "thread pools", self._follow_thread_pools)
        recorder.after_import("multiprocessing.process", "child processes", self._follow_processes)
        recorder.after_import("multiprocessing.connection", "child processes", self._follow_connections)

    def _export(self) -> None:
        os.environ[_PARENT], os.environ[_PARENT_RANK] = self._recorder.trace.name, _launcher_rank()

    def _count_fork(self) -> None:
        self._forks += 1

    def _after_fork(self) -> None:
        self._recorder.restart_in_child(_child_name(self._recorder.trace.name, f"fork{self._forks}"))
        self._forks, self._children = 0, itertools.count()
        for callback in self._recorder.on_fork:
            callback()

    def _at_exit(self) -> None:
        error = getattr(sys, "last_value", None)
        # Test runners also leave an exception there, which did not end the program.
        uncaught = error and error.__traceback__ and error.__traceback__.tb_frame.f_back is None
        self._recorder.finish(Outcome.SCRIPT_ERROR if uncaught else Outcome.COMPLETED, error if uncaught else None)

    def _exit(self, original: Function, status: int) -> None:
        self._recorder.finish(Outcome.SCRIPT_ERROR if status else Outcome.COMPLETED)
        original(status)

    def _start_thread(self, original: Function, thread: Any) -> Any:
        thread._samebits = next(self._threads), self._strand("thread")
        return original(thread)

    def _strand(self, op: str) -> int:
        """Counts per site, so that a library's own threads do not shift the numbers."""
        key = combine(self._recorder.sites.here(op).key, self._recorder.context.strand)
        count = self._tasks[key] = self._tasks.get(key, 0) + 1
        return combine(key, count)

    def _run_thread(self, original: Function, thread: Any) -> None:
        recorder = self._recorder
        recorder.context.thread, recorder.context.strand = getattr(thread, "_samebits", (0, 0))
        with recorder.guard("threads"):
            for callback in recorder.on_thread_start:
                callback()
        run = thread.run

        def run_and_clean_up() -> None:  # before anything that joins the thread goes on
            try:
                run()
            finally:
                del thread.run
                with recorder.guard("threads"):
                    for callback in recorder.on_thread_end:
                        callback()

        thread.run = run_and_clean_up
        original(thread)

    def _follow_thread_pools(self, module: ModuleType) -> None:
        def submit(original: Function, executor: object, function: Function, /, *args: Any, **kwargs: Any) -> Any:
            strand = self._strand("task")

            def task(*args: Any, **kwargs: Any) -> Any:
                context = self._recorder.context
                context.strand, context.ordinals = strand, {}
                return function(*args, **kwargs)

            plain = type(executor).__name__ != "InterpreterPoolExecutor"  # which pickles its tasks
            return original(executor, task if plain else function, *args, **kwargs)

        wrap(module.ThreadPoolExecutor, "submit", submit)

    def _follow_processes(self, module: ModuleType) -> None:
        wrap(module.BaseProcess, "start", self._start_process)
        wrap(module.BaseProcess, "_bootstrap", self._run_process)

    def _start_process(self, original: Function, process: Any) -> Any:
        recorder = self._recorder
        name = _child_name(recorder.trace.name, f"child{next(self._children)}")
        frames = [tuple(frame) for frame in recorder.sites.frames() if not frame.library]
        # The process object reaches the child under every start method.
        process._samebits = name, recorder.trace.rank, recorder.steps.current, recorder.evaluating(), frames
        return original(process)

    def _run_process(self, original: Function, process: Any, *args: Any, **kwargs: Any) -> Any:
        recorder = self._recorder
        if hasattr(process, "_samebits"):
            name, rank, recorder.step, evaluating, frames = process._samebits
            # A spawned child has run the main module again, and so repeated its parent's first draws: drop those.
            recorder.restart_in_child(name)
            recorder.trace.rank, recorder.context.evaluating = rank, int(evaluating)
            runs = getattr(getattr(process, "_target", None), "__module__", None) or ""
            recorder.trace.pooled = runs.endswith(_POOLS)
            recorder.sites.outer_frames = tuple(Frame(*frame) for frame in frames)
            self._export()
        return original(process, *args, **kwargs)

    def _follow_connections(self, module: ModuleType) -> None:
        def send(original: Function, /, *args: Any) -> Any:
            # Pools kill their workers, so whatever led to a message must be on disk before it leaves.
            if self._recorder.trace.role == "helper":
                with self._recorder.guard("child processes"):
                    self._recorder.trace.flush()
            return original(*args)

        wrap(module.Connection, "_send_bytes", send)


def follow(recorder: Recorder) -> None:
    _Follower(recorder).install()
