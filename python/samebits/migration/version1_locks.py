"""Computes the digests of printed and saved results as the first release did, to compare them with its locks.

The gate loads this in one extra run, and only for such a lock. No rule reads that run. The code must not change, or
those locks would fail. Nothing else may use it, because it derives some digests from the program's source text.
"""

import ast
import functools
import linecache
import re
import sys
from types import ModuleType
from typing import Any

from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.sites import Owner, owners

_WHAT = "the results in a lock of version 1"
_FRAMEWORKS = frozenset({"torch", "tensorflow", "jax"})
_FRACTION = re.compile(r"(?<![\w./])\d+\.\d+(?:e[-+]?\d+)?(?![\w.])|\b(?:nan|inf)\b")
_LIST = re.compile(r"\[[^\[\]]*,[^\[\]]*\]")
_CLOCKS = {"time", "perf_counter", "monotonic", "process_time", "default_timer", "timeit", "now", "utcnow", "today"}
_CLOCKS |= {"time_ns", "perf_counter_ns", "monotonic_ns", "strftime"}
_KEEP_TIME = {"float", "int", "str", "round", "format", "sum", "min", "max", "mean", "median", "std", "array", "dict"}
_MEASURES = re.compile(r"time|clock|elapsed|second|duration|rusage|psutil|tracemalloc|memory|cv_results", re.IGNORECASE)


@functools.cache
def _nodes(file: str) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    except (SyntaxError, ValueError):
        return []


def _callee(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _names_in(node: ast.AST) -> list[str]:
    return [name.id for name in ast.walk(node) if isinstance(name, ast.Name)]


def _is_timed(node: ast.AST, timed: set[str]) -> bool:
    if isinstance(node, ast.Call):
        if _callee(node) in _CLOCKS:
            return True
        if _callee(node) not in _KEEP_TIME:
            return isinstance(node.func, ast.Attribute) and _is_timed(node.func.value, timed)
    if isinstance(node, ast.Name):
        return node.id in timed
    return any(_is_timed(child, timed) for child in ast.iter_child_nodes(node))


@functools.cache
def _timed_names(file: str) -> set[str]:
    flows: list[tuple[ast.AST, ast.AST]] = []
    for node in _nodes(file):
        if isinstance(node, ast.Assign):
            flows += [(target, node.value) for target in node.targets]
        elif isinstance(node, ast.AugAssign):
            flows.append((node.target, node.value))
        elif isinstance(node, ast.Call) and _callee(node) == "append" and node.args:
            flows.append((node.func, node.args[0]))
    timed: set[str] = set()
    while fresh := {name for to, value in flows if _is_timed(value, timed) for name in _names_in(to)[:1]} - timed:
        timed |= fresh
    return timed


@functools.cache
def _shown_by(file: str, line: int) -> tuple[list[str], bool]:
    """The variables that the call on this line is given, except timings, and whether it is also given a timing."""
    timed = _timed_names(file)
    for node in _nodes(file):
        is_call = isinstance(node, ast.Expr) and node.lineno <= line <= (node.end_lineno or node.lineno)
        if is_call and isinstance(call := getattr(node, "value", None), ast.Call):
            names = [name for argument in call.args for name in _names_in(argument) if name not in timed]
            return names, any(_is_timed(argument, timed) for argument in call.args)
    return [], False


@functools.cache
def _may_measure(file: str) -> bool:
    return bool(_MEASURES.search("".join(linecache.getlines(file)) or "time"))


def _printed(recorder: Recorder, text: str) -> None:
    if recorder.steps.current > 0 or recorder.context.muted or not any(map(str.isalnum, text)):
        return
    frame = next(frame for frame in sites.stack() if "logging" not in frame.f_globals.get("__name__", ""))
    if owners[frame.f_code.co_filename] is not Owner.USER:
        return
    names, shows_time = _shown_by(frame.f_code.co_filename, frame.f_lineno)
    shown = [] if shows_time else _FRACTION.findall(text) + _LIST.findall(text)
    named: list[Any] = [frame.f_locals.get(name, frame.f_globals.get(name)) for name in names]
    exact = [value for value in named if values.array_kind(value) and not (shown and value.ndim)]
    exact += [value for value in named if type(value) is float]
    if shown or exact:
        files = [file for file, owner in list(owners.items()) if owner is Owner.USER]
        incidental = not _FRAMEWORKS.isdisjoint(recorder.details) or any(map(_may_measure, files))
        record = recorder.results.incidental if incidental else recorder.results.output
        record(recorder.sites.here("print"), "the printed result", values.digest([shown, exact]))


def _final_arrays(recorder: Recorder) -> None:
    """Records all global arrays, even if the run has other results. The gate uses only those that the lock holds."""
    site = recorder.sites.at("arrays", ())
    for name, value in sorted(vars(sys.modules["__main__"]).items()):
        if values.array_kind(value):
            recorder.results.incidental(site, name, values.digest(value))


def install(recorder: Recorder) -> None:
    def wrote(_: int, text: str) -> None:
        if sites.caller() is Owner.USER:
            _printed(recorder, text)

    def logged(_: None, logger: object, record: Any) -> None:
        _printed(recorder, record.getMessage())

    def saved(_: None, /, *args: Any, **kwargs: Any) -> None:
        if sites.caller() is Owner.USER:
            arrays = list(values.arrays_in((args, kwargs)))
            recorder.results.incidental(recorder.sites.here("save"), "the saved data", values.digest(arrays))

    def follow_numpy(numpy: ModuleType) -> None:
        for name in ("save", "savez", "savez_compressed", "savetxt"):
            recorder.observe(numpy, name, _WHAT, saved)

    recorder.on_finish.append(lambda: _final_arrays(recorder))
    if sys.stdout:
        recorder.observe(sys.stdout, "write", _WHAT, wrote)
    recorder.after_import("logging", _WHAT, lambda logging: recorder.observe(logging.Logger, "handle", _WHAT, logged))
    recorder.after_import("numpy", _WHAT, follow_numpy)
