"""What the text of the user's files says about a line."""

import ast
import functools
import linecache
import re

_CLOCKS = {"time", "perf_counter", "monotonic", "process_time", "default_timer", "timeit", "now", "utcnow", "today"}
_CLOCKS |= {"time_ns", "perf_counter_ns", "monotonic_ns", "strftime"}
# A duration stays one through these. Through other calls it does not, or a seed from the clock would hide everything.
_KEEP_TIME = {"float", "int", "str", "round", "format", "sum", "min", "max", "mean", "median", "std", "array", "dict"}
_MEASURES = re.compile(r"time|clock|elapsed|second|duration|rusage|psutil|tracemalloc|memory|cv_results", re.IGNORECASE)


@functools.cache
def nodes(file: str) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    except (SyntaxError, ValueError):  # such as a file that changed since it was loaded
        return []


def callee(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def names_in(node: ast.AST) -> list[str]:
    return [name.id for name in ast.walk(node) if isinstance(name, ast.Name)]


def _is_timed(node: ast.AST, timed: set[str]) -> bool:
    if isinstance(node, ast.Call):
        if callee(node) in _CLOCKS:
            return True
        if callee(node) not in _KEEP_TIME:
            return isinstance(node.func, ast.Attribute) and _is_timed(node.func.value, timed)
    if isinstance(node, ast.Name):
        return node.id in timed
    return any(_is_timed(child, timed) for child in ast.iter_child_nodes(node))


@functools.cache
def timed_names(file: str) -> set[str]:
    """The variables that hold a time or a duration."""
    flows: list[tuple[ast.AST, ast.AST]] = []
    for node in nodes(file):
        if isinstance(node, ast.Assign):
            flows += [(target, node.value) for target in node.targets]
        elif isinstance(node, ast.AugAssign):
            flows.append((node.target, node.value))
        elif isinstance(node, ast.Call) and callee(node) == "append" and node.args:
            flows.append((node.func, node.args[0]))
    timed: set[str] = set()
    while fresh := {name for to, value in flows if _is_timed(value, timed) for name in names_in(to)[:1]} - timed:
        timed |= fresh
    return timed


def covers(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


@functools.cache
def shown_by(file: str, line: int) -> tuple[list[str], bool]:
    """The variables, times aside, that the call at this line is given, and whether it is given a time too."""
    timed = timed_names(file)
    for node in nodes(file):
        if isinstance(node, ast.Expr) and covers(node, line) and isinstance(node.value, ast.Call):
            arguments = node.value.args
            names = [name for argument in arguments for name in names_in(argument) if name not in timed]
            return names, any(_is_timed(argument, timed) for argument in arguments)
    return [], False


@functools.cache
def makes_set(file: str, line: int) -> bool:
    return any(
        covers(node, line)
        for node in nodes(file)
        if isinstance(node, ast.Set | ast.SetComp) or (isinstance(node, ast.Call) and callee(node) == "set")
    )


@functools.cache
def may_measure(file: str) -> bool:
    """Whether the file has any word for a time or for the use of memory, which differ from run to run by right."""
    return bool(_MEASURES.search("".join(linecache.getlines(file)) or "time"))
