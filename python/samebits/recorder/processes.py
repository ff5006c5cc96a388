"""Follows the program into its threads, child processes and ranks, and names each the same in every run.

Each process writes its own trace, and traces are paired across runs by name, so process ids will not do. A rank is
named by its number. Any other child is named by its parent's name and the order in which that parent started it, such
as "rank0/child1". A process learns these from the environment (see launches.py) or from its multiprocessing object.

The role is a first guess, which the process corrects as it runs: a helper that begins to train becomes "main", and a
supposed rank that starts the real ranks turns out to be their launcher.

Threads share their process's trace. Each thread, and each task of a thread pool, gets a strand number from the site
that started it, so that its events pair across runs whatever the scheduling.
"""

import atexit
import functools
import itertools
import os
import sys
import threading
from types import ModuleType
from typing import Any

from samebits.recorder import launches, ranks, sites
from samebits.recorder.core import Recorder
from samebits.recorder.crashes import Crashes
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.launches import Launches, called_by_user
from samebits.recorder.native import Outcome, combine
from samebits.recorder.sites import Frame

_POOLS = ("multiprocessing.pool", "concurrent.futures.process", "loky.process_executor")

# Read now, before this process overwrites these variables for its own children.
_parent = os.environ.get(launches.PARENT)
_own_name = os.environ.get(launches.OWN_CHILD, "")
_given = ranks.rank_in(os.environ, os.environ.get(launches.PARENT_RANK, ""))


def _child_name(parent: str, child: str) -> str:
    return f"{parent}/{child}" if parent else child


def _runs_a_library() -> bool:
    """Whether this process looks like a library's worker: started with -c or -m, or with a library's script."""
    script = sys.argv[0]
    return script in ("-c", "-m") or script.endswith("__main__.py") or any(m in script for m in sites.library_markers)


def place_in_run() -> tuple[str, str, int]:
    """The name, role and rank with which a process starts."""
    if _given and _given.name:
        # This process may turn out to be the launcher of rank 1, so it must not take the file name "rank1".
        return _given.name.replace("rank", "task") if _given.may_be_a_launcher else _given.name, "rank", _given.number
    inherited = ranks.rank_in(os.environ, "")
    rank = inherited.number if inherited else -1
    if _parent is None:
        return "", "main", rank
    if sites.IS_KERNEL:  # a library starts it, but it runs the program
        return _child_name(_parent, _own_name or "kernel"), "main", rank
    return _child_name(_parent, _own_name or "python"), "helper" if _runs_a_library() else "main", rank


def learn_rank(recorder: Recorder, rank: int) -> None:
    """Sets the rank, for launchers that do not pass it in the environment."""
    trace = recorder.trace
    trace.rank = rank
    if not trace.pooled:  # a pool's worker stays a helper, since its pool kills it
        trace.role = "rank"
    if _follower:
        _follower.launches.export()


class _Follower:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.launches = Launches(recorder, self._started_rank)
        self._crashes = Crashes(recorder)
        self._forks = 0
        self._started_by_user, self._forking_for_user = bool(_own_name), False
        self._leads_by_guess = self._launches_all = False
        self._children = itertools.count()
        self._threads = itertools.count(1)
        self._tasks: dict[int, int] = {}

    def install(self) -> None:
        recorder, trace = self._recorder, self._recorder.trace
        if _given and _given.may_be_a_launcher and trace.role == "rank":
            trace.name = trace.name.replace("task", "rank")
        elif _own_name and trace.role == "helper":
            # The user started it, so its results count. It reserves no trace: it may be a server that gets killed.
            trace.role = "main"
        elif _parent is None and not trace.name and (node := ranks.node_in(os.environ)):
            trace.name = f"node{node}"
        self.launches.export()
        self.launches.install()
        self._crashes.install()
        os.register_at_fork(before=self._count_fork, after_in_child=self._after_fork)
        atexit.register(self._at_exit)
        wrap(os, "_exit", self._exit)
        wrap(threading.Thread, "start", self._start_thread)
        wrap(threading.Thread, "_bootstrap_inner", self._run_thread)
        recorder.after_import("concurrent.futures.thread", "thread pools", self._follow_thread_pools)
        recorder.after_import("multiprocessing.process", "child processes", self._follow_processes)
        recorder.after_import("multiprocessing.connection", "child processes", self._follow_connections)

    def _started_rank(self, child: ranks.Rank) -> None:
        """Infers from a ranked child whether this process is a rank itself, or only the ranks' launcher."""
        trace = self._recorder.trace
        if child.is_local and not child.name.endswith("rank0"):
            if trace.rank < 0 and not self._launches_all:
                trace.rank, self._leads_by_guess = 0, True  # Lightning's main process starts the ranks from 1 on
        else:
            self._launches_all = True
            if self._leads_by_guess or (_given and _given.may_be_a_launcher):
                trace.name, trace.role, trace.rank = trace.name.replace("rank", "task"), "main", -1

    def _count_fork(self) -> None:
        self._forks += 1
        self._forking_for_user = called_by_user()

    def _after_fork(self) -> None:
        self._recorder.restart_in_child(_child_name(self._recorder.trace.name, f"fork{self._forks}"))
        self._forks, self._children = 0, itertools.count()
        self._started_by_user = self._forking_for_user
        for callback in self._recorder.on_fork:
            callback()

    def _at_exit(self) -> None:
        error = getattr(sys, "last_value", None)
        # Test runners also leave an exception in sys.last_value, which did not end the program.
        uncaught = error and error.__traceback__ and error.__traceback__.tb_frame.f_back is None
        if error and uncaught and self._started_by_user:
            self._crashes.raised("a worker process", error, own=True)
        self._recorder.finish(Outcome.SCRIPT_ERROR if uncaught else Outcome.COMPLETED, error if uncaught else None)

    def _exit(self, original: Function, status: int) -> None:
        self._recorder.finish(Outcome.SCRIPT_ERROR if status else Outcome.COMPLETED)
        original(status)

    def _start_thread(self, original: Function, thread: Any) -> Any:
        thread._samebits = next(self._threads), self._strand("thread"), called_by_user()
        return original(thread)

    def _strand(self, op: str) -> int:
        """A number for a new thread or task. It counts per site, so that a library's own threads do not shift it."""
        key = combine(self._recorder.sites.here(op).key, self._recorder.context.strand)
        count = self._tasks[key] = self._tasks.get(key, 0) + 1
        return combine(key, count)

    def _run_thread(self, original: Function, thread: Any) -> None:
        recorder = self._recorder
        recorder.context.thread, recorder.context.strand, own = getattr(thread, "_samebits", (0, 0, False))
        with recorder.guard("threads"):
            for callback in recorder.on_thread_start:
                callback()
        run = thread.run

        def run_and_clean_up() -> None:  # the callbacks must finish before a join returns
            try:
                run()
            except Exception as error:
                self._crashes.raised("a thread", error, own)
                raise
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

    def _start_process(self, original: Function, process: Any) -> None:
        recorder = self._recorder
        name = _child_name(recorder.trace.name, f"child{next(self._children)}")
        frames = [tuple(frame) for frame in recorder.sites.frames() if not frame.library]
        own = called_by_user()
        # The process object reaches the child under every start method.
        process._samebits = name, recorder.trace.rank, recorder.steps.current, recorder.evaluating(), frames, own
        original(process)
        if own:
            self._crashes.watch(process.pid)

    def _run_process(self, original: Function, process: Any, *args: Any, **kwargs: Any) -> Any:
        recorder = self._recorder
        if hasattr(process, "_samebits"):
            name, rank, recorder.step, evaluating, frames, own = process._samebits
            # A spawned child has imported the main module again and repeated its parent's first draws. Drop those.
            recorder.restart_in_child(name)
            recorder.trace.rank, recorder.context.evaluating = rank, int(evaluating)
            runs = getattr(getattr(process, "_target", None), "__module__", None) or ""
            recorder.trace.pooled = runs.endswith(_POOLS)
            recorder.sites.outer_frames = tuple(Frame(*frame) for frame in frames)
            self.launches.export()
            process.run = functools.partial(self._run_target, process.run, own)
        return original(process, *args, **kwargs)

    def _run_target(self, run: Function, own: bool) -> None:
        try:
            run()
        except BaseException as error:
            self._crashes.raised("a worker process", error, own)
            raise

    def _follow_connections(self, module: ModuleType) -> None:
        def send(original: Function, /, *args: Any) -> Any:
            # Pools kill their workers, so the trace must be on disk before a message leaves.
            if self._recorder.trace.role == "helper":
                with self._recorder.guard("child processes"):
                    self._recorder.trace.flush()
            return original(*args)

        wrap(module.Connection, "_send_bytes", send)


_follower: _Follower | None = None


def follow(recorder: Recorder) -> None:
    global _follower
    _follower = _Follower(recorder)
    _follower.install()
