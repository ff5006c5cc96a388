"""Records the state of training around torch.save and torch.load, so that a rule can tell what a checkpoint lost.

The state is digested just before the next optimizer update, not at the save or the load itself. An uninterrupted run
and a resumed run both pass that point, so their states can be compared part by part (see state.py for the parts).

A *job* is the training done by one optimizer. A load counts as a restore only if the next update is the first of its
job. A program may also save and resume within one process, and then there is no uninterrupted run to compare with. So
if the new optimizer is made on the same line as the saved one, the restore is reported together with the state as it
was at the save, and schedules.py follows the learning rate from there.

A loaded file is matched with its save by the digests of its tensors, never by its name.
"""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.nn.modules.module import register_module_forward_pre_hook

from samebits.adapters.host.files import record_file
from samebits.adapters.torch import models
from samebits.adapters.torch.schedules import Course, SavedSchedule, Watch
from samebits.adapters.torch.state import Stored, Survey, buffer_parts, largest
from samebits.adapters.torch.tensors import host_digests, parameters_of, values_of
from samebits.recorder import reach, values
from samebits.recorder.checkpoints import Part, StateKind, Uptake, emit
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import digest_bytes
from samebits.recorder.sites import Site

_WHAT = "checkpoints"
_REMEMBERED_SAVES = 8
_BUFFERS = (StateKind.BUFFERS, StateKind.TRANSIENT_BUFFERS)


class _Save(NamedTuple):
    site: Site
    step: int
    optimizer_made_at: Site
    parts: list[Part]
    schedule: SavedSchedule


@dataclass
class _Load:
    """All that was loaded since the last update."""

    site: Site
    after_making: bool  # an optimizer existed that had not stepped yet
    files: set[int] = field(default_factory=set)  # the ids of the loaded objects
    tensors: set[int] = field(default_factory=set)
    save: _Save | None = None  # the save that wrote one of the files
    holder: str = ""
    taken: bool = False
    buffers_loaded: set[int] = field(default_factory=set)
    offered_to: set[int] = field(default_factory=set)  # ids of the parameters of models that loaded a state_dict
    buffers: dict[int, set[int]] = field(default_factory=dict)  # by model: buffers' digests before it first ran


@dataclass
class _Job:
    optimizer: weakref.ref[Any]
    made_at: Site
    probe: int  # index of the one parameter whose digest represents all the weights
    course: Course = field(default_factory=Course)
    watch: Watch | None = None


def _is_for_resuming(saved: object) -> bool:
    """Whether the saved object looks like a checkpoint to resume from: it holds an int or an optimizer's state."""
    parts = [saved, *saved.values()] if isinstance(saved, Mapping) else []
    return any(type(part) is int or (isinstance(part, dict) and "param_groups" in part) for part in parts)


class Checkpoints:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._installed = False
        self._jobs: weakref.WeakKeyDictionary[Any, _Job] = weakref.WeakKeyDictionary()
        self._latest: _Job | None = None
        self._waiting: weakref.WeakSet[Any] = weakref.WeakSet()  # optimizers that have taken no step
        self._past_weights: set[int] = set()
        self._saved_at: Site | None = None
        self._stored: list[Stored] = []  # what was saved since the last update
        self._parts_saved: list[Part] = []
        self._saves: dict[int, _Save] = {}  # checkpoints to resume from, by the digest of their tensors
        self._load: _Load | None = None
        self._forward_hook: Any = None
        self._compiles = False

    def install(self) -> None:
        recorder = self._recorder
        recorder.observe(torch, "save", _WHAT, self._saved)
        recorder.observe(torch, "load", _WHAT, self._loaded)
        recorder.observe(torch, "compile", _WHAT, self._compiled)
        wrap(torch.nn.Module, "load_state_dict", self._load_state)
        self._installed = True

    def optimizer_made(self, optimizer: Any) -> None:
        self._waiting.add(optimizer)

    def _saved(self, _: None, obj: object, f: object, *args: Any, **kwargs: Any) -> None:
        recorder, job = self._recorder, self._latest
        record_file(recorder, f, written=True)
        first, self._saved_at = self._saved_at is None, recorder.sites.here("save")
        optimizer = job.optimizer() if job else None
        if not job or optimizer is None or len(self._stored) == _REMEMBERED_SAVES:
            return
        self._stored.append(stored := Stored(obj))
        if first or _is_for_resuming(obj):
            self._remember_weights(parameters_of(optimizer)[job.probe])
            survey = Survey(recorder, optimizer, lambda found: found is obj)
            self._parts_saved = survey.parts(job.made_at, self._past_weights)
            if _is_for_resuming(obj):
                schedule = SavedSchedule(optimizer, job.course, survey.schedulers)
                key = values.in_any_order(list(stored.tensors))
                self._saves.pop(key, None)
                self._saves[key] = _Save(self._saved_at, recorder.step - 1, job.made_at, self._parts_saved, schedule)
                self._saves = dict(list(self._saves.items())[-_REMEMBERED_SAVES:])
                for one in self._stored:
                    one.locate(schedule.part)
        for one in self._stored:
            for part in self._parts_saved:
                one.locate(part)

    def _loaded(self, loaded: object, /, *args: Any, **kwargs: Any) -> None:
        site = self._recorder.sites.here("load")
        load = self._load = self._load or _Load(site, bool(self._waiting))
        load.site = site
        if not self._waiting and not _is_for_resuming(loaded) and not isinstance(loaded, Mapping):
            return  # probably a dataset, not a checkpoint
        tensors = Stored(loaded).tensors
        if len(load.files) < _REMEMBERED_SAVES:
            load.files.add(id(loaded))
            load.tensors |= tensors
        if save := self._saves.get(values.in_any_order(list(tensors))):
            load.save = save
            if not self._forward_hook and not self._compiles and any(part.kind in _BUFFERS for part in save.parts):
                self._forward_hook = register_module_forward_pre_hook(
                    self._recorder.guarded(_WHAT, self._before_forward)
                )

    def _compiled(self, *args: Any, **kwargs: Any) -> None:
        self._compiles = True
        self._unhook()

    def _unhook(self) -> None:
        if self._forward_hook:
            self._forward_hook.remove()
            self._forward_hook = None

    def _before_forward(self, module: Any, inputs: object) -> None:
        """Digests the model's buffers before its first forward pass changes them."""
        if not torch.compiler.is_compiling() and (load := self._load) and id(module) not in load.buffers:
            load.buffers |= {id(layer): set() for _, layer in models.layers(module) if id(layer) not in load.buffers}
            load.buffers[id(module)] = {part.digest for part in buffer_parts("", module)}

    def _load_state(self, original: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        load = self._load
        if load is None:
            return original(module, *args, **kwargs)
        before: list[int] = []
        with self._recorder.guard(_WHAT):
            parameters = models.parameters(module)
            before = host_digests(parameters)
            if parameters:
                self._remember_weights(largest(parameters))
        result = original(module, *args, **kwargs)
        with self._recorder.guard(_WHAT):
            parameters = models.parameters(module)
            load.offered_to.update(map(id, parameters))
            after = host_digests(parameters)
            load.taken |= after != before or load.tensors.issuperset(after)
            variables = reach.held(lambda path, found: [])
            load.holder = next((name for name, found in variables if id(found) in load.files), load.holder)
            if load.save and self._forward_hook:
                load.buffers_loaded.update(part.digest for part in buffer_parts("", module))
        return result

    def _remember_weights(self, parameter: Any) -> None:
        # These digests identify copies of the weights. Skip an all-zero start, since accumulators begin at zero too.
        if self._past_weights or host_digests([parameter]) != [digest_bytes(bytes(min(parameter.nbytes, 1 << 20)))]:
            self._past_weights.add(values_of([parameter])[0].digest)

    def after_step(self, optimizer: Any, written: list[int]) -> None:
        if job := self._jobs.get(optimizer):
            self._past_weights.add(written[job.probe])

    def before_step(self, optimizer: Any, made_at: Site) -> None:
        if not self._installed:
            return
        first = optimizer not in self._jobs
        if first:
            parameters = parameters_of(optimizer)
            probe = list(map(id, parameters)).index(id(largest(parameters)))
            self._jobs[optimizer] = _Job(weakref.ref(optimizer), made_at, probe)
            self._waiting.discard(optimizer)
            self._remember_weights(parameters[probe])
        job = self._latest = self._jobs[optimizer]
        job.course.see(optimizer)
        load, saved_at, self._load, self._saved_at, self._stored = self._load, self._saved_at, None, None, []
        self._unhook()
        if load and first:
            self._restored(job, optimizer, load)
        elif saved_at:
            parts = Survey(self._recorder, optimizer, lambda _: False).parts(made_at, self._past_weights)
            at_save = {part.key: part for part in self._parts_saved}
            for part in parts:
                if twin := at_save.get(part.key):
                    part.stored, part.entry, part.getter = twin.stored, twin.entry, twin.getter
                    part.elements = part.elements if part.kind is StateKind.OPTIMIZER else twin.digest
            emit(self._recorder, saved_at, self._recorder.step - 1, parts)
        if job.watch:
            job.watch.see(optimizer, job.course)
            job.watch = job.watch if job.watch.active else None

    def _restored(self, job: _Job, optimizer: Any, load: _Load) -> None:
        recorder = self._recorder
        survey = Survey(recorder, optimizer, lambda found: id(found) in load.files)
        parts = survey.parts(job.made_at, self._past_weights)
        weights = parts[0]
        if load.taken or weights.contents <= load.tensors:
            uptake = Uptake.TAKEN
        elif any(id(parameter) in load.offered_to for parameter in parameters_of(optimizer)):
            uptake = Uptake.IGNORED
        else:
            uptake = Uptake.UNUSED if load.after_making and load.save else Uptake.UNKNOWN
        save = load.save or next(reversed(self._saves.values()), None)
        if save and save.optimizer_made_at.line == job.made_at.line:  # the saved job is being resumed
            before_running = load.buffers.get(id(survey.model[1])) if survey.model else None
            saved = [part for part in save.parts if part.kind not in _BUFFERS or before_running]
            for part in parts:
                twin = next((twin for twin in saved if twin.key == part.key and part.kind in _BUFFERS), None)
                if twin and twin.digest in {*load.buffers_loaded, *(before_running or ())}:
                    part.digest = twin.digest
            emit(self._recorder, save.site, save.step, saved)
            watch = Watch(recorder, save.schedule, survey.schedulers)
            job.watch = watch if watch.active and weights.digest == save.parts[0].digest else None
        emit(
            self._recorder,
            load.site,
            recorder.step - 1,
            parts,
            restored=True,
            holder=load.holder or survey.holder,
            uptake=uptake,
        )
