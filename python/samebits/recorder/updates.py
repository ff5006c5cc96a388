"""Where the text of a file updates weights, for programs that have no optimizer to say so."""

import ast
import functools
from collections.abc import Iterator
from typing import NamedTuple

from samebits.recorder import flow, source
from samebits.recorder.source import callee, names_in

Function = ast.FunctionDef | ast.AsyncFunctionDef
Loop = ast.For | ast.While | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

_STARTS_AFRESH = frozenset({"fit", "fit_transform", "fit_predict", "cross_val_score", "cross_validate"})
_GOES_ON = frozenset({"partial_fit", "sub_"})
_LOADS = frozenset({"load", "loads", "loadtxt"})


class Update(NamedTuple):
    """An assignment that moves weights, or a call that leads to one."""

    node: ast.stmt | ast.expr
    weights: set[str]  # the variables that hold them; none if the callee makes its own


def inside(region: ast.AST) -> Iterator[ast.AST]:
    """Leaves out the functions and classes that it defines."""
    for child in ast.iter_child_nodes(region):
        if not isinstance(child, Function | ast.ClassDef):
            yield child
            yield from inside(child)


def loop_variables(loop: Loop) -> list[str]:
    heads = [loop] if isinstance(loop, ast.For | ast.While) else loop.generators
    return [name for head in heads if not isinstance(head, ast.While) for name in names_in(head.target)]


def parameters(function: Function) -> list[str]:
    return [argument.arg for argument in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)]


def is_load(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and callee(node) in _LOADS


def _variables(node: ast.AST) -> set[str]:
    """Those that an expression stands for without computing anything, such as "self.weights"."""
    if isinstance(node, ast.Name):
        return {node.id}
    if isinstance(node, ast.Attribute):
        return {f"{owner}.{node.attr}" for owner in _variables(node.value)}
    if isinstance(node, ast.Subscript | ast.Starred):
        return _variables(node.value)
    if isinstance(node, ast.Tuple | ast.List):
        return {variable for part in node.elts for variable in _variables(part)}
    return set()


def _owner(variable: str) -> str:
    return variable.partition(".")[0]


class _Code:
    def __init__(self, file: str) -> None:
        self._file = file
        self._functions = [node for node in source.nodes(file) if isinstance(node, Function)]
        self._updates: dict[ast.AST, list[Update]] = {}

    def regions_at(self, line: int) -> list[Function | Loop]:
        """The function that holds the line, if any, and then its loops around the line, outermost first."""
        around = [
            node for node in source.nodes(self._file) if isinstance(node, Function | Loop) and source.covers(node, line)
        ]
        functions = [index for index, node in enumerate(around) if isinstance(node, Function)]
        return around[max(functions, default=0) :]

    def updates(self, region: ast.AST) -> list[Update]:
        if region not in self._updates:
            self._updates[region] = []  # a recursive call adds nothing
            self._updates[region] = [update for node in inside(region) for update in self._updates_at(node)]
        return self._updates[region]

    def carried(self, region: Function | Loop) -> set[str]:
        """The variables by which weights come in from before the call, or from the last pass of the loop."""
        return {
            outer
            for update in self.updates(region)
            for variable in update.weights
            for outer in self._outer_sources(variable, region, set())
        }

    def _updates_at(self, node: ast.AST) -> Iterator[Update]:
        if isinstance(node, ast.AugAssign) and self._moves(node.target, node.op, node.value):
            yield Update(node, _variables(node.target))
        elif isinstance(node, ast.Assign) and isinstance(value := node.value, ast.BinOp):
            weights = _variables(node.targets[0]) & _variables(value.left)
            if weights and self._moves(value.left, value.op, value.right):
                yield Update(node, weights)
        elif isinstance(node, ast.Call):
            name = callee(node)
            functions = [function for function in self._functions if function.name == name and self.updates(function)]
            for function in functions:
                yield Update(node, self._passed(node, function))
            if not functions and name in _STARTS_AFRESH | _GOES_ON:
                yield Update(node, _variables(getattr(node.func, "value", node)) if name in _GOES_ON else set())

    def _moves(self, weights: ast.expr, op: ast.operator, amount: ast.expr) -> bool:
        """Sums and noise are added too, so an addition counts only if it depends on what it is added to."""
        if not any(isinstance(part, ast.Mult | ast.Div) for part in ast.walk(amount)):
            return False
        if isinstance(op, ast.Add):
            fed = flow.reached(self._file, weights.lineno, set(map(_owner, _variables(weights))))
            return not fed.isdisjoint(names_in(amount))
        return isinstance(op, ast.Sub)

    def _passed(self, call: ast.Call, function: Function) -> set[str]:
        names = parameters(function)
        receiver = [call.func.value] if isinstance(call.func, ast.Attribute) and names[:1] == ["self"] else []
        given = dict(zip(names, [*receiver, *call.args], strict=False))
        given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        carried = self.carried(function)
        passed = {variable for name in carried & given.keys() for variable in _variables(given[name])}
        return passed | (carried - set(names))

    def _outer_sources(self, variable: str, region: Function | Loop, seen: set[str]) -> set[str]:
        if variable in seen or (not isinstance(region, Function) and variable in loop_variables(region)):
            return set()
        seen.add(variable)
        found = {variable} if isinstance(region, Function) and variable in parameters(region) else set()
        assigned = False
        for node in inside(region):
            if isinstance(node, ast.Assign) and any(variable in _variables(target) for target in node.targets):
                if any(map(is_load, ast.walk(node.value))):
                    return {"a file"}
                if not any(variable in _variables(part) for part in ast.walk(node.value)):
                    assigned, aliases = True, _variables(node.value)
                    found |= {outer for alias in aliases for outer in self._outer_sources(alias, region, seen)}
            elif isinstance(node, ast.For) and variable in names_in(node.target):
                assigned, aliases = True, set(names_in(node.iter)) - {"zip", "enumerate"}
                found |= {outer for alias in aliases for outer in self._outer_sources(alias, region, seen)}
        if assigned:
            return found
        return self._outer_sources(_owner(variable), region, seen) if "." in variable else {variable}


code_of = functools.cache(_Code)
