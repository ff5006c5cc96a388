"""ipykernel: which cell runs, what it prints, and how the notebook ends.

Clients kill a kernel that takes a few seconds to exit. So the trace ends earlier: at a cell that fails, or at a last
request that the client sends for this purpose.
"""

import atexit
import functools
from types import ModuleType
from typing import Any

from ipykernel.compiler import XCachingCompiler
from ipykernel.iostream import OutStream
from ipykernel.zmqshell import ZMQDisplayPublisher, ZMQInteractiveShell
from IPython.core.formatters import DisplayFormatter

from samebits.adapters.host.output import output_of
from samebits.adapters.jupyter import set_machinery_apart
from samebits.adapters.jupyter.compiling import Compiling, calling_cell
from samebits.adapters.jupyter.displays import Displays
from samebits.recorder import cells, reach, sites
from samebits.recorder.core import Recorder, describe_error
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import Outcome, extension
from samebits.recorder.sites import Site

_WHAT = "the cells of notebooks"
_NO_FILE = "<notebook>"  # for a cell that a program made, such as papermill's parameters


class _Kernel:
    def __init__(self, recorder: Recorder, compiling: Compiling) -> None:
        self._recorder, self._compiling = recorder, compiling
        self._shell: Any = None

    def follow(self, _: None, shell: Any) -> None:
        self._shell = shell
        shell.events.register("pre_run_cell", self._recorder.guarded(_WHAT, self._before_cell))
        shell.events.register("post_run_cell", self._recorder.guarded(_WHAT, self._after_cell))

    def end_of_cell(self, op: str) -> Site | None:
        """The last line of the latest cell."""
        if self._compiling.requested is None:
            return None
        file, source = self._compiling.requested
        return self._recorder.sites.at(op, (sites.frame_at(file, len(source.rstrip().splitlines()), "<module>"),))

    def _before_cell(self, info: Any) -> None:
        if calling_cell():  # a magic runs its body
            return
        told = self._shell.get_parent().get("metadata", {}).get("samebits", {})
        if told.get("end"):
            self._recorder.finish(Outcome.COMPLETED)
            return
        if self._compiling.requested is None:
            # IPython draws a tip for its banner each time that a waiting client asks whether the kernel is ready.
            self._recorder.entropy.pin_globals_again()
            reach.shell_variables = self._shell.user_ns_hidden
            output_of(self._recorder).end_of_program = self.end_of_cell
            # For clients that send no last request. This runs before IPython's handler, which empties the namespace.
            atexit.register(self._recorder.finish, Outcome.COMPLETED)
        file = cells.file_of(told.get("notebook", _NO_FILE), told.get("cell", self._shell.execution_count))
        self._compiling.requested = file, info.raw_cell

    def _after_cell(self, result: Any) -> None:
        error = result and (result.error_before_exec or result.error_in_exec)
        exits = self._shell.exit_now or (isinstance(error, SystemExit) and not error.code)
        if exits and (site := self.end_of_cell("exit")):
            self._recorder.gap(f"any cells after cell {site.frames[0].cell}", "the notebook exits there")
        if not error or calling_cell():
            return
        if isinstance(error, SyntaxError) and not sites.raised_at(error) and self._compiling.requested:
            error.filename = self._compiling.requested[0]
        if self._shell.get_parent()["content"].get("stop_on_error", True):
            failed = not isinstance(error, SystemExit) or error.code
            self._recorder.finish(Outcome.SCRIPT_ERROR if failed else Outcome.COMPLETED, error if failed else None)
        elif site := self.end_of_cell("error"):
            self._recorder.gap(f"the rest of cell {site.frames[0].cell}", describe_error(error)["message"])


def _follow_timeit(recorder: Recorder, execution: ModuleType) -> None:
    """The clock decides how often %timeit repeats its statement, so the repeats are not recorded."""

    def timeit(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        why = "its draws are not recorded; if it trains or draws, fix its number of repeats with -n"
        recorder.gap("code under %timeit", why)
        recorder.trace.emit("clock_read", site=recorder.sites.here("%timeit"))
        recorder.context.muted += 1
        try:
            return original(*args, **kwargs)
        finally:
            recorder.context.muted -= 1

    wrap(execution.Timer, "timeit", timeit)


def _follow_capture(recorder: Recorder, execution: ModuleType) -> None:
    def captured(*args: Any, **kwargs: Any) -> None:
        recorder.gap("what is printed under %%capture", "captured text is not compared")

    recorder.observe(execution.ExecutionMagics, "capture", _WHAT, captured)


def _follow_shell_commands(recorder: Recorder) -> None:
    def ran(*args: Any, **kwargs: Any) -> None:
        recorder.gap("what shell commands print", "only the output of the kernel and of Python programs is compared")

    def ran_line(_: None, shell: Any, cmd: str) -> None:
        ran()
        if status := shell.user_ns.get("_exit_code"):
            recorder.gap(f"the rest of `{cmd.strip()}`", f"it exited with status {status}, and the notebook went on")

    recorder.observe(ZMQInteractiveShell, "system", _WHAT, ran_line)
    recorder.after_import(
        "IPython.core.magics.script", _WHAT, lambda script: recorder.observe(script.ScriptMagics, "shebang", _WHAT, ran)
    )


def install(recorder: Recorder) -> None:
    set_machinery_apart()
    compiling = Compiling()
    wrap(ZMQInteractiveShell, "transform_cell", compiling.transform)
    wrap(ZMQInteractiveShell, "safe_execfile_ipy", compiling.include)
    wrap(XCachingCompiler, "get_code_name", compiling.name)
    wrap(XCachingCompiler, "__call__", compiling.compile)
    for follow in (_follow_timeit, _follow_capture):
        recorder.after_import("IPython.core.magics.execution", _WHAT, functools.partial(follow, recorder))
    _follow_shell_commands(recorder)

    kernel = _Kernel(recorder, compiling)
    recorder.observe(ZMQInteractiveShell, "init_events", _WHAT, kernel.follow)

    lines = extension.LineSplitter(output_of(recorder).on_line)
    recorder.observe(OutStream, "write", _WHAT, lambda _, stream, string: lines.add(string.encode(errors="replace")))
    displays = Displays(recorder, kernel.end_of_cell)
    recorder.observe(DisplayFormatter, "format", _WHAT, displays.formatted)
    recorder.observe(ZMQDisplayPublisher, "publish", _WHAT, displays.published)
