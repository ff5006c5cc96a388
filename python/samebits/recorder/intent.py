"""What the user's code says that a seed or a draw is for, where nothing that happens at run time shows it."""

import ast
import functools
from collections.abc import Sequence
from types import FrameType
from typing import NamedTuple

from samebits.recorder import flow, sites, source, updates, values
from samebits.recorder.sites import Frame, Site
from samebits.recorder.source import callee, covers, names_in
from samebits.recorder.updates import Function, Loop, code_of

_REPORTS = frozenset({"print", "info", "log", "write", "append", "add_scalar"})
_SAMPLED_ROWS = 16


class _Knobs(NamedTuple):
    """The variables of one frame that may tell the points of a sweep apart."""

    of_training: list[str]  # they reach a training that starts afresh
    of_any_kind: list[str]  # the arguments and the loops' variables
    continues: bool  # the line is in a loop that goes on training one model, so nothing further in is a sweep


@functools.cache
def _knobs(file: str, line: int) -> _Knobs:
    code = code_of(file)
    of_training: list[str] = []
    of_any_kind: list[str] = []
    for region in code.regions_at(line):
        carries = bool(code.carried(region))
        if carries and not isinstance(region, Function):
            changing = {
                node.id for node in ast.walk(region) if isinstance(node, ast.Name) if isinstance(node.ctx, ast.Store)
            }
            return _Knobs(sorted(set(of_training) - changing), sorted(set(of_any_kind) - changing), True)
        names = updates.parameters(region) if isinstance(region, Function) else updates.loop_variables(region)
        of_any_kind += names
        for update in () if carries else code.updates(region):
            read = set(names_in(update.node))
            of_training += [name for name in names if flow.reached(file, update.node.lineno, {name}) & read]
    return _Knobs(sorted(set(of_training)), sorted(set(of_any_kind)), False)


def _fingerprint(value: object) -> int:
    if (kind := values.array_kind(value)) and (shape := getattr(value, "shape", ())):
        return hash((tuple(shape), kind.value(value[:: max(1, shape[0] // _SAMPLED_ROWS)]).digest))  # type: ignore[index]
    plain = kind or isinstance(value, int | float | str | list | tuple | dict)
    return values.digest(value, values.DEEPEST - 2) if plain else hash((id(value), values.digest(value)))


class Sweeps:
    """Names the point of a sweep that a seeding belongs to. One seed for each point is how they are compared."""

    def __init__(self) -> None:
        self._trials: dict[tuple[int, ...], int] = {}

    def point(self, with_floats: bool) -> str:
        """Empty for the first trial. `with_floats`: any other float argument is another point, as in a simulation."""
        floats: list[str] = []
        trial: list[object] = []
        for frame in reversed(_user_stack()):
            knobs, variables = _knobs(frame.f_code.co_filename, frame.f_lineno), frame.f_locals
            trial += [variables[name] for name in knobs.of_training if name in variables]
            if with_floats:
                floats += [
                    f"{name}={variables[name]}"
                    for name in knobs.of_any_kind
                    if issubclass(type(variables.get(name)), float)
                ]
            if knobs.continues:  # which may change arrays and objects in place
                trial = [value for value in trial if isinstance(value, int | float | str)]
                break
        number = self._trials.setdefault(tuple(map(_fingerprint, trial)), len(self._trials)) if trial else 0
        return ", ".join([*floats, f"trial {number}"] if number else floats)


def _user_stack() -> list[FrameType]:
    return [frame for frame in sites.stack() if sites.owners[frame.f_code.co_filename] is sites.Owner.USER]


def _user_frames(site: Site) -> list[Frame]:
    return [frame for frame in site.frames if not frame.library]


@functools.cache
def prepares_job(site: Site) -> bool:
    """Whether it comes before a job loads its checkpoint, so that each job rightly draws it again."""
    for frame in _user_frames(site):
        code = code_of(frame.file)
        for region in reversed(code.regions_at(frame.line)):
            if code.updates(region):
                loads = [
                    node.lineno
                    for node in updates.inside(region)
                    if isinstance(node, ast.Call)
                    if updates.is_load(node)
                ]
                return "a file" in code.carried(region) and frame.line < max(loads, default=0)
    return False


@functools.cache
def split_by_rank(site: Site) -> bool:
    """Whether each rank goes on to take its own part of the draw, as in `rows[rank::size]`."""
    return any(_split_by_rank(frame.file, frame.line) for frame in _user_frames(site))


def _split_by_rank(file: str, line: int) -> bool:
    def ranked(node: ast.AST) -> bool:
        return any("rank" in getattr(part, "id", getattr(part, "attr", "")).lower() for part in ast.walk(node))

    functions = [region for region in code_of(file).regions_at(line) if isinstance(region, Function)]
    nodes = [node for scope in functions or source.nodes(file)[:1] for node in updates.inside(scope)]
    assignments = [node for node in nodes if isinstance(node, ast.Assign)]
    drawn = {name for node in assignments if covers(node, line) for name in names_in(node.targets[0])}
    bounds = {name for node in assignments if ranked(node.value) for name in names_in(node.targets[0])} - drawn
    for node in nodes:
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            bounded = isinstance(node.slice, ast.Slice) and not bounds.isdisjoint(names_in(node.slice))
            of_the_call = covers(node, line) and any(isinstance(part, ast.Call) for part in ast.walk(node.value))
            of_its_name = node.lineno > line and not drawn.isdisjoint(names_in(node.value))
            if (bounded or ranked(node.slice)) and (of_the_call or of_its_name):
                return True
    return False


def _changes_in_place(node: ast.AST) -> bool:
    """Through another name, which `flow` does not follow, that may be a change of the weights or the data."""
    if isinstance(node, ast.AugAssign):
        return not isinstance(node.target, ast.Name)
    return isinstance(node, ast.Call) and callee(node).endswith("_")


class _Lines(NamedTuple):
    updates: list[Frame]
    changes: list[Frame]
    reports: list[Frame]


@functools.cache
def _lines(file: str) -> _Lines:
    lines = _Lines([], [], [])
    for node in source.nodes(file):
        if isinstance(node, ast.Module | Function):
            lines.updates.extend(Frame(file, update.node.lineno, "", False) for update in code_of(file).updates(node))
        elif isinstance(node, ast.stmt | ast.Call) and _changes_in_place(node):
            lines.changes.append(Frame(file, node.lineno, "", False))
        elif isinstance(node, ast.Call) and callee(node) in _REPORTS:
            lines.reports.append(Frame(file, node.lineno, "", False))
    return lines


def only_reported(site: Site, backward_passes: Sequence[Frame]) -> bool:
    """Whether a draw within a training loop reaches what is printed, and no update: it is for validation."""
    origin = _user_frames(site)
    training, changes, reports = list(backward_passes), [], []
    for lines in map(_lines, {frame.file for frame in origin}):
        training += lines.updates
        changes += lines.changes
        reports += lines.reports
    in_training_loop = any(
        isinstance(region, Loop) and goal.file == frame.file and covers(region, goal.line)
        for frame in origin
        for region in code_of(frame.file).regions_at(frame.line)
        for goal in training
    )
    if not in_training_loop or not reports:
        return False
    return not flow.may_reach(origin, training + changes) and flow.may_reach(origin, reports)
