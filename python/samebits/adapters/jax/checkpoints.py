"""Records the state of training around Orbax's checkpoints.

A JAX program has no variables, so its state is the arguments of the next step. A program that resumes within one
process has no uninterrupted run to compare with, so its restore is reported together with what the last step before the
save returned.
"""

import collections
import inspect
import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

import jax

from samebits.adapters.host.files import record_file
from samebits.adapters.jax import arrays
from samebits.recorder import values
from samebits.recorder.checkpoints import Part, Saver, StateKind, emit
from samebits.recorder.core import Recorder
from samebits.recorder.native import Value, digest_text
from samebits.recorder.sites import Site
from samebits.recorder.staging import is_float

_WHAT = "checkpoints"

Groups = dict[str, list[Value]]  # the arrays of a step's arguments, by argument and first field


class _File(NamedTuple):
    site: Site
    arrays: set[int]


class _Save(NamedTuple):
    file: _File
    step: int
    parts: list[Part]


def _arrays_in(saved: Any) -> Iterator[Any]:
    """The arrays in what was saved or loaded. Orbax wraps each tree in an object that says how to store it."""
    for leaf in jax.tree.leaves(dict(saved) if isinstance(saved, Mapping) else saved):
        if values.array_kind(leaf):
            yield leaf
        elif isinstance(leaf, Mapping):
            yield from _arrays_in(leaf)
        elif type(leaf).__module__.startswith("orbax.") and hasattr(leaf, "item"):
            yield from _arrays_in(leaf.item)


def _grouped(function: object, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[Value]) -> Groups:
    """`inputs` has the values of the arrays, in the order of `arrays.leaves((args, kwargs))`."""
    names: list[str] = []
    with suppress(TypeError, ValueError):
        names = list(inspect.signature(function).parameters)  # type: ignore[arg-type]
    named = [(names[at] if at < len(names) else f"argument {at + 1}", one) for at, one in enumerate(args)]
    groups: Groups = {}
    remaining = iter(inputs)
    for name, argument in (*named, *sorted(kwargs.items())):
        fields: Groups = collections.defaultdict(list)
        for path, leaf in jax.tree_util.tree_leaves_with_path(argument):
            # A record such as a TrainState is split by field, since it holds several kinds of state. A dictionary or a
            # tuple usually holds one kind.
            field = path[:1] if path and isinstance(path[0], jax.tree_util.GetAttrKey) else ()
            for _ in arrays.leaves(leaf):
                fields[jax.tree_util.keystr(field)].append(next(remaining))
        groups.update({name + (field if len(fields) > 1 else ""): held for field, held in fields.items()})
    return groups


def _counters(owner: str, held: list[Value]) -> list[Part]:
    """A part for the arrays that are not floats. A model may keep its random state beside its weights, as in NNX."""
    digests, name = [value.digest for value in held if not is_float(value)], f"the counters and keys in {owner}"
    part = Part(name, StateKind.OTHER, values.in_any_order(digests), key=digest_text(name), contents=frozenset(digests))
    return [part] if digests else []


def _parts(groups: Groups, weight: Value, carried: Mapping[str, object]) -> list[Part]:
    """Makes a part of each group.

    The first group with an array shaped like `weight` is taken for the weights. Later such groups are taken for an
    optimizer's state if they are carried from step to step.
    """
    parts: list[Part] = []
    for name, held in groups.items():
        digests = [value.digest for value in held]
        part = Part(name, StateKind.OTHER, values.in_any_order(digests), name, contents=frozenset(digests))
        alike = [value for value in held if value[1:] == weight[1:]]
        if alike and not any(known.kind is StateKind.WEIGHTS for known in parts):
            part.name, part.kind, part.digest = "weights", StateKind.WEIGHTS, alike[0].digest
            part.contents = frozenset(value.digest for value in held if is_float(value))
            parts += _counters(name, held)
        elif alike and name in carried:
            part.kind, part.elements = StateKind.OPTIMIZER, part.digest
        part.key = digest_text(name)
        parts.append(part)
    return sorted(parts, key=lambda part: part.kind is not StateKind.WEIGHTS)


class Checkpoints:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._installed = False
        self._weight: Value | None = None
        self._outputs: list[Value] = []  # of the latest step
        # The groups that a step gets from the previous one, with their positions among that step's outputs.
        self._carried: dict[str, list[int]] = {}
        self._save: _Save | None = None
        self._saved_since_step = False
        self._load: _File | None = None
        self._writers: weakref.WeakSet[Any] = weakref.WeakSet()

    def install(self) -> None:
        self._recorder.after_import("orbax.checkpoint", _WHAT, self._follow_orbax)

    def _follow_orbax(self, orbax: ModuleType) -> None:
        recorder = self._recorder
        for cls in (orbax.Checkpointer, orbax.AsyncCheckpointer):
            recorder.observe(cls, "save", _WHAT, self._saved)
        recorder.observe(orbax.Checkpointer, "restore", _WHAT, self._loaded)
        for cls in (orbax.AsyncCheckpointer, orbax.CheckpointManager):
            recorder.observe(cls, "save", _WHAT, lambda _, writer, /, *args, **kwargs: self._writers.add(writer))
        recorder.steps.before_stop.append(self._finish_writing)
        self._installed = True

    def _finish_writing(self) -> None:
        for writer in list(self._writers):
            writer.wait_until_finished()

    def _file(self, op: str, tree: object) -> _File:
        return _File(self._recorder.sites.here(op), {values.digest(array) for array in _arrays_in(tree)})

    def _saved(self, _: object, checkpointer: object, /, directory: Any, *args: Any, **kwargs: Any) -> None:
        record_file(self._recorder, directory, written=True)
        file = self._file("save", (args, kwargs))
        if self._save and self._saved_since_step:
            file.arrays.update(self._save.file.arrays)
        groups = {name: [self._outputs[at] for at in places] for name, places in self._carried.items()}
        parts = _parts(groups, self._weight, self._carried) if self._weight else []
        self._save, self._saved_since_step = _Save(file, self._recorder.step - 1, parts), True

    def _loaded(self, tree: object, checkpointer: object, /, directory: Any, *args: Any, **kwargs: Any) -> None:
        record_file(self._recorder, directory, written=False)
        earlier, self._load = self._load, self._file("load", tree)
        self._load.arrays.update(earlier.arrays if earlier else ())

    def step(
        self, function: object, call: Any, weight: Value | None, inputs: list[Value], outputs: list[Value]
    ) -> bool:
        """Reports a pending save or restore, and returns whether this step resumes from restored weights.

        `call` is the step's (args, kwargs).
        """
        if not self._installed or not weight:
            return False
        groups, load, save = _grouped(function, call[0], call[1], inputs), self._load, self._save
        places = {value.digest: at for at, value in enumerate(self._outputs)}
        if weight.digest in places and len(outputs) == len(self._outputs):
            kept = {name: held for name, held in groups.items() if all(value.digest in places for value in held)}
            self._carried = {name: [places[value.digest] for value in held] for name, held in kept.items()}
        elif len(outputs) != len(self._outputs):
            self._carried = {}
        step = self._recorder.step - 1
        if load:
            if save and save.parts:
                self._emit_save(save.file, save.step, save.parts)
            parts = _parts(groups, weight, self._carried)
            emit(self._recorder, load.site, step, parts, restored=True, saver=Saver.ORBAX)
        elif save and self._saved_since_step:
            self._emit_save(save.file, step, _parts(groups, weight, self._carried))
        self._weight, self._outputs, self._load, self._saved_since_step = weight, outputs, None, False
        return bool(load and save and weight.digest in load.arrays & save.file.arrays)

    def _emit_save(self, file: _File, step: int, parts: list[Part]) -> None:
        for part in parts:
            part.stored = part.contents <= file.arrays
        emit(self._recorder, file.site, step, parts, saver=Saver.ORBAX)
