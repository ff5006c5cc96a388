"""Records the state of training around tf.train.Checkpoint and Keras' own files.

The state is digested just before the next update, a point that both an uninterrupted and a resumed run pass. Only that
update shows which variables are trained, so all of them are digested. A program that resumes within one process has no
uninterrupted run to compare with, so its restore is reported together with the state as it was at the save.
"""

import collections
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.checkpoint import checkpoint

from samebits.adapters.host.files import record_file
from samebits.adapters.keras import PACKAGES as KERAS_PACKAGES
from samebits.adapters.tensorflow import releases, tensors, variables
from samebits.adapters.tensorflow.graphs import Graphs
from samebits.adapters.tensorflow.optimizers import Optimizers
from samebits.adapters.tensorflow.variables import Variables
from samebits.recorder import reach, values
from samebits.recorder.checkpoints import Part, Saver, StateKind, emit
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import combine, digest_text
from samebits.recorder.sites import Site

_WHAT = "checkpoints"
# Each public `load_model` ends in one of these.
_MODEL_LOADERS = {
    **{f"{package}.saving.saving_lib": "load_model" for package in ("keras.src", "tf_keras.src")},
    **{f"{package}.saving.legacy.hdf5_format": "load_model_from_hdf5" for package in ("keras.src", "tf_keras.src")},
    "keras.src.legacy.saving.legacy_h5_format": "load_model_from_hdf5",
    "keras.saving.hdf5_format": "load_model_from_hdf5",
}


class _Save(NamedTuple):
    site: Site
    step: int
    saver: Saver
    parts: list[Part]


@dataclass
class _Load:
    site: Site
    saver: Saver
    # Digests in the file, which may also fill variables that are made later.
    tensors: set[int] = field(default_factory=set)


def _file_digests(path: str) -> set[int]:
    reader = tf.train.load_checkpoint(path)
    names = [name for name, dtype in reader.get_variable_to_dtype_map().items() if dtype != tf.string]
    return {values.digest(np.asarray(reader.get_tensor(name))) for name in names}


class Checkpoints:
    def __init__(self, recorder: Recorder, graphs: Graphs, known: Variables, optimizers: Optimizers) -> None:
        self._recorder, self._graphs, self._variables, self._optimizers = recorder, graphs, known, optimizers
        self.stateful_draws: Callable[[], int] = lambda: 0
        self._weights: list[Any] = []  # the weights that the latest step trained
        self._save: _Save | None = None
        self._saved_since_step = False
        self._load: _Load | None = None
        self._before: dict[int, int] = {}  # each variable's digest before the update, by the id of its handle
        self._draws_before = 0

    def install(self) -> None:
        recorder = self._recorder
        recorder.observe(checkpoint.TrackableSaver, "save", _WHAT, self._wrote_checkpoint)
        recorder.observe(checkpoint.TrackableSaver, "restore", _WHAT, self._read_checkpoint)
        wrap(releases.ConcreteFunction, "_call_flat", self._run_graph)

        def follow_keras(keras: ModuleType) -> None:
            for name in ("save", "save_weights"):
                whole = name == "save" or hasattr(keras, "ops")  # Keras 3 stores the optimizer in both kinds of file
                recorder.observe(keras.Model, name, _WHAT, functools.partial(self._wrote_model, whole))
            recorder.observe(keras.Model, "load_weights", _WHAT, self._read_weights)

        def follow_loader(module: ModuleType) -> None:
            recorder.observe(module, _MODEL_LOADERS[module.__name__], _WHAT, self._read_model)

        for package in KERAS_PACKAGES:
            recorder.after_import(package, _WHAT, follow_keras)
        for module in _MODEL_LOADERS:
            recorder.after_import(module, _WHAT, follow_loader)

    def is_resuming(self, weights: list[Any]) -> bool:
        """Whether these new variables hold the weights of the latest save, so that training resumes from it."""
        found = [self._before.get(id(weight.handle)) for weight in weights if weight.dtype.is_floating]
        return self._load is not None and self._save is not None and self._save.parts[0].contents.issuperset(found)

    def _digests(self, held: list[Any]) -> dict[int, int]:
        with self._graphs.quiet():
            return {id(one.handle): values.digest(tensors.on_host(one)) for one in held if tensors.has_value(one)}

    def _wrote_checkpoint(self, path: Any, /, *args: Any, **kwargs: Any) -> None:
        if tf.executing_eagerly() and self._weights:
            prefix = tf.compat.as_str(tf.get_static_value(path))
            record_file(self._recorder, prefix, written=True)
            self._saved(Saver.TENSORFLOW, _file_digests(prefix))

    def _wrote_model(self, whole: bool, _: object, model: Any, /, filepath: Any, *args: Any, **kwargs: Any) -> None:
        record_file(self._recorder, filepath, written=True)
        through_checkpoint = self._saved_since_step and self._save and self._save.site.line == self._here("save").line
        if self._weights and not through_checkpoint:
            held = variables.unwrapped(list(model.weights)) + (self._optimizers.state_of(self._weights)[1] * whole)
            self._saved(Saver.KERAS, set(self._digests(held).values()))

    def _here(self, op: str) -> Site:
        return self._recorder.sites.here(op)

    def _saved(self, saver: Saver, stored: set[int]) -> None:
        parts = self._parts(self._digests(self._variables.alive()), self.stateful_draws())
        earlier = (
            {part.key for part in self._save.parts if part.stored} if self._save and self._saved_since_step else ()
        )
        for part in parts:
            part.stored = part.key in earlier or (bool(part.contents) and part.contents <= stored)
        self._save, self._saved_since_step = _Save(self._here("save"), self._recorder.step - 1, saver, parts), True

    def _read_checkpoint(self, _: object, saver: object, /, save_path: Any, *args: Any, **kwargs: Any) -> None:
        if save_path is not None and tf.executing_eagerly():
            self._loaded(Saver.TENSORFLOW, str(save_path)).tensors |= _file_digests(str(save_path))

    def _read_weights(self, _: object, model: object, /, filepath: Any, *args: Any, **kwargs: Any) -> None:
        self._loaded(Saver.KERAS, filepath)

    def _read_model(self, _: object, /, filepath: Any, *args: Any, **kwargs: Any) -> None:
        self._loaded(Saver.KERAS, filepath)

    def _loaded(self, saver: Saver, path: object) -> _Load:
        record_file(self._recorder, path, written=False)
        self._load = self._load or _Load(self._here("load"), saver)
        return self._load

    def _run_graph(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Digests the state now: the variables that a first call makes exist, and the graph has not changed them."""
        if tf.executing_eagerly():
            self.before_update()
        return original(*args, **kwargs)

    def before_update(self) -> None:
        if self._load or self._saved_since_step:
            with self._recorder.guard(_WHAT):
                self._before, self._draws_before = self._digests(self._variables.alive()), self.stateful_draws()

    def after_update(self, weights: list[Any]) -> None:
        """Reports a pending save or restore. Call it before the step is counted."""
        recorder, load, save = self._recorder, self._load, self._save
        first, self._weights = not set(map(id, weights)) & set(map(id, self._weights)), weights
        if load and first:
            parts = self._parts(self._before, self._draws_before, late_restores=load.tensors - {*self._before.values()})
            if save:
                emit(recorder, save.site, save.step, save.parts, saver=save.saver)
            emit(recorder, load.site, recorder.step - 1, parts, restored=True, saver=load.saver)
        elif save and self._saved_since_step:
            parts, stored = self._parts(self._before, self._draws_before), {one.key for one in save.parts if one.stored}
            for part in parts:
                part.stored = part.key in stored
            emit(recorder, save.site, recorder.step - 1, parts, saver=save.saver)
        self._load, self._saved_since_step, self._before = None, False, {}

    def _parts(self, digests: dict[int, int], draws: int, late_restores: object = None) -> list[Part]:
        paths = {id(found): path.removesuffix("._value") for path, found in reach.held()}
        optimizer, slots = self._optimizers.state_of(self._weights)

        def part(name: str, kind: StateKind, held: list[Any], code: str = "") -> Part:
            found = [digests.get(id(variable.handle), 0) for variable in held]
            return Part(name, kind, values.in_any_order(found), code, key=kind, contents=frozenset(found))

        parts = [part("weights", StateKind.WEIGHTS, self._weights)]
        # Slots that this update made count as empty state. If the file had values waiting for them, their state before
        # the update is unknown, and the part is left out.
        if slots and not (late_restores and any(id(slot.handle) not in digests for slot in slots)):
            parts.append(part("optimizer state", StateKind.OPTIMIZER, slots, paths.get(id(optimizer), "optimizer")))
            parts[-1].elements = parts[-1].digest
        counts: collections.Counter[object] = collections.Counter()
        for variable in self._others(digests, [*self._weights, *slots]):
            code = paths.get(id(variable), "").removesuffix("._state_var")
            parts.append(part(code or variable.name.removesuffix(":0"), StateKind.OTHER, [variable], code))
            counts[form := f"{variable.dtype.name} {variable.shape}"] += 1
            parts[-1].key = combine(digest_text(form), counts[form])
        return [*parts, Part("the random ops' state", StateKind.GENERATOR, draws, key=StateKind.GENERATOR)]

    def _others(self, digests: dict[int, int], known: list[Any]) -> Iterator[Any]:
        handles = digests.keys() - {id(variable.handle) for variable in known}
        for variable in self._variables.alive():
            if id(variable.handle) in handles and not self._variables.only_counts(variable):
                yield variable
