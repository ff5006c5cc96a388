"""Whether a value made at one line can reach another, judged by the variables that the user's statements mention.

It ignores the order of statements, and answers yes where it cannot tell.
"""

import ast
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from samebits.recorder import source
from samebits.recorder.sites import Frame

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_RESULT = "<result>"


class _Statement(NamedTuple):
    lines: range
    reads: set[str]
    writes: set[str]
    mutates: set[str]  # those of `writes` that change in place, so that others see it


def _names(nodes: Sequence[ast.AST], context: type) -> set[str]:
    return {n.id for node in nodes for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, context)}


def _parameters(node: ast.AST) -> set[str]:
    return {argument.arg for argument in ast.walk(node) if isinstance(argument, ast.arg)}


def _base(node: ast.AST) -> set[str]:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return {node.id} if isinstance(node, ast.Name) else set()


def _statement(node: ast.AST) -> _Statement:
    """Of a compound statement, only its head."""
    parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr | ast.withitem)]
    inside = [inner for part in parts for inner in ast.walk(part)]
    mutates: set[str] = set()
    for inner in inside:
        if isinstance(inner, ast.Attribute | ast.Subscript) and isinstance(inner.ctx, ast.Store):
            mutates |= _base(inner)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and isinstance(node.value.func, ast.Attribute):
        mutates |= _base(node.value.func)
    for call in inside:
        if isinstance(call, ast.Call):
            changed = call.args if source.callee(call) == "shuffle" and isinstance(node, ast.Expr) else []
            mutates |= _names([*changed, *(given.value for given in call.keywords if given.arg == "out")], ast.Load)
    writes = _names(parts, ast.Store) | mutates
    if isinstance(node, ast.Return) or any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in inside):
        writes.add(_RESULT)
    lines = [
        line for inner in inside for line in (getattr(inner, "lineno", 0), getattr(inner, "end_lineno", 0)) if line
    ]
    return _Statement(
        range(min(lines, default=0), max(lines, default=-1) + 1), _names(parts, ast.Load), writes, mutates
    )


def _statements(scope: ast.AST) -> Iterator[_Statement]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            free = _names([node], ast.Load) - _names([node], ast.Store) - _parameters(node)
            yield _Statement(range(0), free, {node.name}, set())
        elif not isinstance(node, ast.expr):
            yield _statement(node)
            yield from _statements(node)


class _Scope:
    def __init__(self, node: ast.AST) -> None:
        self.statements = list(_statements(node))
        self.parameters = _parameters(node.args) if isinstance(node, _FUNCTIONS) else set()
        declarations = [inner for inner in ast.walk(node) if isinstance(inner, ast.Global | ast.Nonlocal)]
        own = {name for statement in self.statements for name in statement.writes - statement.mutates}
        self.shared = {name for statement in self.statements for name in statement.mutates - own}
        self.shared |= {name for declaration in declarations for name in declaration.names}

    def at(self, line: int) -> list[_Statement]:
        return [statement for statement in self.statements if line in statement.lines]

    def reached(self, names: set[str]) -> set[str]:
        while fresh := {name for one in self.statements if one.reads & names for name in one.writes} - names:
            names = names | fresh
        return names


_scope_of = functools.cache(_Scope)


@functools.cache
def _scope(file: str, line: int) -> _Scope | None:
    nodes = source.nodes(file)
    around = [node for node in nodes if isinstance(node, _FUNCTIONS) and node.lineno < line <= (node.end_lineno or 0)]
    return _scope_of((around or nodes[:1])[-1]) if nodes else None


def reached(file: str, line: int, names: set[str]) -> set[str]:
    """These variables of the function that holds the line, and all that are computed from them."""
    scope = _scope(file, line)
    return scope.reached(names) if scope else names


def may_reach(origin: Sequence[Frame], target: Sequence[Frame]) -> bool:
    """Both are stacks of the user's frames, innermost first."""
    shared: set[str] = set()
    compared = False
    for frame in origin:
        scope = _scope(frame.file, frame.line)
        made = scope.at(frame.line) if scope else []
        if not scope or not made:
            return True
        if frame.function.startswith("<") and frame.function != "<module>":
            continue  # a lambda or a comprehension is part of a statement further out
        names = scope.reached(shared.union(*(statement.writes for statement in made)))
        for goal in target:
            if _scope(goal.file, goal.line) is scope:
                if any(statement.reads & names for statement in scope.at(goal.line)):
                    return True
                if goal.line == frame.line and not compared:
                    return True
                compared = True
        shared = names & scope.shared
        if shared & scope.parameters and frame is not origin[-1]:
            return True
        if compared and not shared and _RESULT not in names:
            return False
    return not compared
