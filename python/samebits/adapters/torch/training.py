"""Follows the structure of training: backward passes, optimizer steps, evaluation, checkpoints and ranks."""

import functools
import itertools
import weakref
from typing import Any

import torch
from torch.optim import optimizer as optimizers

from samebits.adapters.torch.checkpoints import Checkpoints
from samebits.adapters.torch.lineage import Lineage
from samebits.adapters.torch.models import Models
from samebits.adapters.torch.ops import OpRecorder
from samebits.adapters.torch.scopes import Scopes
from samebits.adapters.torch.tensors import block_of, hashes_itself, parameters_of, reader, values_of
from samebits.recorder import processes, sharing, sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import OpKind
from samebits.recorder.settings import Level
from samebits.recorder.sites import Site

_WHAT = "PyTorch's optimizers"
_ELEMENTWISE = {f"torch.optim.{name}" for name in ("sgd", "adam", "adamw", "adamax", "nadam", "radam", "rmsprop")}
_COLLECTIVES = ("all_reduce", "reduce", "reduce_scatter_tensor")


class _Optimizer:
    def __init__(self, number: int, site: Site) -> None:
        self.number, self.made_at = number, site
        # Digests of its last parameter, before its first step and after its latest.
        self.first_weights: int | None = None
        self.latest_weights: int | None = None
        self.shared: tuple[int, int] | None = None  # index and memory of a parameter that other workers may write
        self.step_began = 0
        self.labels: list[str] = []  # the program's names for its parameters


class Training:
    def __init__(self, recorder: Recorder, lineage: Lineage, ops: OpRecorder) -> None:
        self._recorder, self._lineage, self._ops = recorder, lineage, ops
        self._numbers = itertools.count(1)
        self._optimizers: weakref.WeakKeyDictionary[Any, _Optimizer] = weakref.WeakKeyDictionary()
        self._trained: set[int] = set()  # digests of the last parameter after each step so far
        self._in_eval_mode: dict[int, weakref.ref[Any]] = {}
        self._setting_mode = False
        self._hooked_step = optimizers.Optimizer.profile_hook_step(lambda: None).__code__
        self._checkpoints = Checkpoints(recorder)
        self._models = Models(recorder)
        self.captured: list[Any] = []  # the optimizers that have stepped in the latest CUDA graph
        self._searched_at: set[Site] = set()

    def install(self) -> None:
        recorder = self._recorder
        recorder.observe(optimizers.Optimizer, "__init__", _WHAT, self._made)
        optimizers.register_optimizer_step_pre_hook(recorder.guarded(_WHAT, self.before_step))
        optimizers.register_optimizer_step_post_hook(recorder.guarded(_WHAT, self.after_step))
        wrap(torch.autograd, "backward", self._backward)
        recorder.observe(torch, "set_num_threads", _WHAT, self._threads_set)
        wrap(torch.nn.Module, "train", self._set_mode)
        self._models.install()
        if recorder.settings.level >= Level.DRAWS:
            Scopes(recorder).install()
            recorder.evaluation_tests.append(self._evaluating)
            self._checkpoints.install()
        if torch.distributed.is_available():
            recorder.observe(torch.distributed, "init_process_group", "ranks", self._joined)
            recorder.steps.before_stop.append(self._wait_for_ranks)
            for name in _COLLECTIVES if recorder.settings.level >= Level.OPS else ():
                wrap(torch.distributed, name, functools.partial(self._collective, name))

    def _threads_set(self, *args: Any) -> None:
        self._recorder.details["threads"] = str(torch.get_num_threads())

    def _joined(self, *args: Any, **kwargs: Any) -> None:
        processes.learn_rank(self._recorder, torch.distributed.get_rank())

    def _wait_for_ranks(self) -> None:
        """Waits for all ranks before stopping. A rank that exited first would break the others' last collective."""
        if torch.distributed.is_initialized():
            torch.distributed.barrier()

    def _collective(self, name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        recorder = self._recorder
        if not args or kwargs.get("async_op") or recorder.context.muted:
            return original(*args, **kwargs)
        inputs = [values.digest(tensor) for tensor in values.arrays_in(args)][-1:]
        result = original(*args, **kwargs)
        with recorder.guard("collectives"):
            site = recorder.sites.here(name)
            recorder.trace.op(site, recorder.identity(site), inputs, values.value_of(args[0]), OpKind.COLLECTIVE)
        return result

    def _set_mode(self, original: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        outermost, self._setting_mode = not self._setting_mode, True
        try:
            return original(module, *args, **kwargs)
        finally:
            if outermost:
                self._setting_mode = False
                with self._recorder.guard("evaluation"):
                    trained = frozenset(
                        id(parameter) for known in self._optimizers for parameter in parameters_of(known)
                    )
                    self._models.notice(module, trained=trained)
                    if not module.training and any(id(parameter) in trained for parameter in module.parameters()):
                        self._in_eval_mode[id(module)] = weakref.ref(module)

    def _evaluating(self) -> bool:
        """Whether gradients are off (after the set-up), or eval() was called since the last backward pass.

        Only eval() on a model that an optimizer trains counts.
        """
        modules = [reference() for reference in list(self._in_eval_mode.values())]
        no_gradients = not torch.is_grad_enabled() and self._recorder.steps.current >= 0
        return no_gradients or any(module is not None and not module.training for module in modules)

    def _backward(self, original: Function, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        recorder = self._recorder
        if not recorder.context.muted and torch._C._current_graph_task_id() == -1 and not reader.capturing():
            with recorder.guard("losses"):
                self._in_eval_mode.clear()
                if not self._optimizers and (site := recorder.sites.here("backward")) not in self._searched_at:
                    self._searched_at.add(site)
                    self._models.search([])
                for loss in values.arrays_in(tensors):
                    self._lineage.reached_loss(self._lineage.marks_of(loss))
                    if loss.numel() == 1:
                        recorder.results.metric("loss", loss)
        return original(tensors, *args, **kwargs)

    def _made(self, _: None, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        self._recorder.steps.begin_training()
        self._known(optimizer)
        self._checkpoints.optimizer_made(optimizer)

    def _known(self, optimizer: Any) -> _Optimizer:
        if optimizer not in self._optimizers:
            self._optimizers[optimizer] = _Optimizer(next(self._numbers), self._recorder.sites.here("optimizer"))
        return self._optimizers[optimizer]

    def _is_nested(self) -> bool:
        """Whether this step runs inside another optimizer's. Only the outer step counts."""
        return sum(frame.f_code is self._hooked_step for frame in sites.stack()) > 1

    def memory_changed(self) -> None:
        self._ops.forget()

    def before_step(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if self._is_nested():
            return
        if reader.capturing():
            self.captured.append(optimizer)
            return
        recorder = self._recorder
        recorder.steps.before_update()
        with recorder.guard(_WHAT):
            known = self._known(optimizer)
            first = known.first_weights is None
            parameters = parameters_of(optimizer)
            if len(known.labels) != len(parameters):
                known.labels = self._models.search(parameters)
            if first:
                recorder.details["device"] = str(parameters[0].device)
                if hashes_itself(parameters[0]):
                    recorder.details["digests"] = "device"
                known.shared = self._shared_memory(parameters)
            known.step_began = sharing.now()
            self._note_start(optimizer, known, values_of(parameters[-1:])[0].digest)
            self._lineage.reached_gradients(parameters)
            self._checkpoints.before_step(optimizer, known.made_at)
            has_closure = any((*args[1:], *kwargs.values()))
            if type(optimizer).__module__ in _ELEMENTWISE and not has_closure and not recorder.context.muted:
                self._ops.begin_update(parameters)

    def _shared_memory(self, parameters: list[Any]) -> tuple[int, int] | None:
        """The index and memory of the first parameter that other threads or processes can write, if there is one."""
        blocks = [(index, block[0]) for index, block in enumerate(map(block_of, parameters)) if block]
        if self._recorder.context.strand and blocks:
            index, address = blocks[0]
            return index, sharing.within_process(self._recorder, address)
        name = sharing.shared_mappings() if any(parameters[index].is_shared() for index, _ in blocks) else None
        return next(((index, memory) for index, address in blocks if name and (memory := name(address))), None)

    def _note_start(self, optimizer: Any, known: _Optimizer, weights: int) -> None:
        """Reports a new trial, as in a sweep.

        One begins when an optimizer starts from weights that no step has produced, or is reset to its first weights.
        """
        recorder = self._recorder
        if known.first_weights is None:
            known.first_weights, fresh = weights, weights not in self._trained
            self._trained.discard(weights)  # so a second fine-tuning from these weights counts as a new trial
        elif fresh := weights == known.first_weights != known.latest_weights:
            known.number = next(self._numbers)
        if fresh and recorder.steps.current > 0:
            recorder.trace.emit("trial", site=recorder.sites.here("step"))

    def after_step(self, optimizer: Any, args: object, kwargs: object) -> None:
        if self._is_nested() or reader.capturing():
            return
        recorder = self._recorder
        with recorder.guard(_WHAT):
            site, known = recorder.sites.here("step"), self._known(optimizer)
            written = values_of(parameters_of(optimizer))
            self._ops.end_update(recorder.sites.here("update"), written)
            for index, (value, label) in enumerate(itertools.zip_longest(written, known.labels[: len(written)])):
                name = f"parameter {index} of optimizer {known.number} ({type(optimizer).__name__})"
                recorder.results.variable(site, name, value, label=label or "", optimizer=known.number)
            if known.shared:
                index, memory = known.shared
                started_at = recorder.sites.at("start", recorder.sites.outer_frames)
                sharing.report(recorder, site, memory, known.labels[index], known.step_began, started_at=started_at)
            known.latest_weights = written[-1].digest
            self._trained.add(known.latest_weights)
            self._checkpoints.after_step(optimizer, [value.digest for value in written])
            if not all(value.digest for value in written):
                recorder.gap("some parameters", "they are tensors whose elements the recorder cannot reach")
        recorder.steps.after_update()
