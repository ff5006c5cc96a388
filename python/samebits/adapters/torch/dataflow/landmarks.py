"""Emits landmarks: the points of training at which two programs can be compared, however they differ in between."""

import contextlib
import functools
import itertools
import sys
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.optim import optimizer as optimizers
from torch.utils.data import dataloader
from torch.utils.weak import WeakIdKeyDictionary

from samebits.adapters.torch.dataflow.graph import WHAT, Graph
from samebits.adapters.torch.dataflow.memory import is_plain
from samebits.adapters.torch.models import Models
from samebits.adapters.torch.optimizer_settings import OptimizerSettings
from samebits.adapters.torch.tensors import parameters_of
from samebits.recorder import values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import FlowPhase, FlowRole
from samebits.recorder.sites import Site

_SAMPLED_WEIGHTS = 32
_PASSES_WITHOUT_OPTIMIZER = 3


def _switches() -> dict[str, str]:
    switches = {
        "torch.get_num_threads()": torch.get_num_threads(),
        "torch.get_default_dtype()": torch.get_default_dtype(),
        "torch.are_deterministic_algorithms_enabled()": torch.are_deterministic_algorithms_enabled(),
        "torch.backends.mkldnn.enabled": torch.backends.mkldnn.enabled,
        "torch.backends.cudnn.benchmark": torch.backends.cudnn.benchmark,
        "torch.backends.cpu.get_cpu_capability()": torch.backends.cpu.get_cpu_capability(),
        "torch.get_float32_matmul_precision()": torch.get_float32_matmul_precision(),
    }
    return {name: str(value) for name, value in switches.items()}


def _versions() -> dict[str, str]:
    versions = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some packages have deprecated the attribute
        for name, module in list(sys.modules.items()):
            if "." not in name and name not in sys.stdlib_module_names:
                with contextlib.suppress(Exception):  # reading it may run arbitrary code in a lazy module
                    versions[name] = module.__version__
    return {name: str(version) for name, version in versions.items() if isinstance(version, str)}


class Landmarks:
    def __init__(self, recorder: Recorder, graph: Graph, settings: OptimizerSettings) -> None:
        self._recorder, self._graph, self._settings = recorder, graph, settings
        self._optimizers: weakref.WeakKeyDictionary[Any, None] = weakref.WeakKeyDictionary()
        self._numbers = WeakIdKeyDictionary()
        self._next_number = itertools.count(1)
        self._labels: dict[int, str] = {}  # by the parameter's number
        self._depth = 0  # how many optimizer steps are nested
        self._passes = 0

    def install(self) -> None:
        recorder = self._recorder
        recorder.observe(optimizers.Optimizer, "__init__", WHAT, self._made)
        optimizers.register_optimizer_step_pre_hook(recorder.guarded(WHAT, self._before_step))
        optimizers.register_optimizer_step_post_hook(recorder.guarded(WHAT, self._after_step))
        wrap(torch.autograd, "backward", self._backward)
        wrap(torch.autograd, "grad", self._backward)
        wrap(dataloader._BaseDataLoaderIter, "__next__", self._next_batch)
        for owner, name in (
            (torch.Tensor, "tolist"),
            (torch.Tensor, "numpy"),
            (torch.Tensor, "__repr__"),
            (torch, "save"),
        ):
            wrap(owner, name, self._read)
        self._graph.on_open.append(self._reopened)
        recorder.on_finish.append(self._describe_environment)

    def _describe_environment(self) -> None:
        if self._recorder.trace.role != "helper":
            self._recorder.trace.emit("environment", versions=_versions(), switches=_switches())

    def _mark(self, site: Site, role: FlowRole, parameter: Any, held: list[Any], **fields: Any) -> None:
        """Emits a landmark for one parameter, which becomes the producer of `held[0]`."""
        if parameter not in self._numbers:
            self._numbers[parameter] = next(self._next_number)
        number = self._numbers[parameter]
        self._graph.mark(site, role, held, 1, parameter=number, label=self._labels.get(number, ""), **fields)

    def _mark_parameters(self, optimizer: Any, site: Site, with_state: bool = False) -> None:
        for parameter in parameters_of(optimizer):
            if not torch.nn.parameter.is_lazy(parameter):
                state = sorted(optimizer.state.get(parameter, {}).items()) if with_state else []
                self._mark(site, FlowRole.PARAMETER, parameter, [parameter, *values.arrays_in(state)])

    def _made(self, _: None, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        self._optimizers[optimizer] = None
        if self._graph.follows():
            with self._graph.working():
                self._mark_parameters(optimizer, self._recorder.sites.here("optimizer"))

    def _reopened(self) -> None:
        with self._graph.working():
            for optimizer in self._optimizers:
                self._mark_parameters(optimizer, self._recorder.sites.here("optimizer"), with_state=True)

    def _backward(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        graph = self._graph
        if not graph.follows() or torch._C._current_graph_task_id() != -1:
            return original(*args, **kwargs)
        site = self._recorder.sites.here("backward")
        graph.backward_line = site.line
        earlier: dict[int, int] = {}
        with graph.working():
            losses = args[0] if args else kwargs.get("tensors", kwargs.get("outputs"))
            graph.mark(site, FlowRole.LOSS, [*values.arrays_in(losses)])
            earlier = self._gradient_producers()
        result = original(*args, **kwargs)
        with graph.working():
            for key, producer in self._gradient_producers().items():
                if earlier.get(key) != producer:
                    self._mark(site, FlowRole.GRADIENT, graph.trainable[key], [graph.trainable[key].grad])
            for gradient in values.arrays_in(result):
                graph.mark(site, FlowRole.GRADIENT, [gradient], 1)
        self._passes += 1
        if self._passes >= _PASSES_WITHOUT_OPTIMIZER and self._recorder.step < 0:
            graph.close()  # without an optimizer, no step would ever end the stretch
        return result

    def _gradient_producers(self) -> dict[int, int]:
        gradients = {key: leaf.grad for key, leaf in self._graph.trainable.items() if leaf.grad is not None}
        return {key: self._graph.memory(grad).producer if is_plain(grad) else -1 for key, grad in gradients.items()}

    def _before_step(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._depth += 1
        if self._depth > 1 or not self._graph.follows():
            return None
        site = self._recorder.sites.here("step")
        if callable(kwargs.get("closure")):
            return args, {**kwargs, "closure": functools.partial(self._closure, optimizer, site, kwargs["closure"])}
        if len(args) > 1 and callable(args[1]):
            return (args[0], functools.partial(self._closure, optimizer, site, args[1]), *args[2:]), kwargs
        self._update(optimizer, site)
        return None

    def _closure(self, optimizer: Any, site: Site, closure: Callable[[], Any]) -> Any:
        self._graph.hidden = False
        loss = closure()
        self._update(optimizer, site)
        return loss

    def _update(self, optimizer: Any, site: Site) -> None:
        """Emits one update node for each parameter. These replace the ops of PyTorch's own optimizers."""
        with self._graph.working():
            parameters = parameters_of(optimizer)
            if any(self._numbers.get(parameter) not in self._labels for parameter in parameters):
                for parameter, label in zip(parameters, Models(self._recorder).search(parameters), strict=True):
                    self._labels[self._numbers.setdefault(parameter, next(self._next_number))] = label
            for group in optimizer.param_groups:
                settings = self._settings.of(optimizer, group)
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        self._mark(site, FlowRole.UPDATE, parameter, [parameter, parameter.grad], arguments=settings)
        self._graph.hidden = type(optimizer).__module__.startswith("torch.optim.")

    def _after_step(self, optimizer: Any, args: object, kwargs: object) -> None:
        self._depth -= 1
        if self._depth > 0:
            return
        graph = self._graph
        graph.hidden = False
        follows = graph.follows()
        with graph.working():
            if follows:
                self._mark_parameters(optimizer, self._recorder.sites.here("step"))
            leading = [values.numbers(parameter, _SAMPLED_WEIGHTS) for parameter in parameters_of(optimizer)]
            sums = [*map(sum, itertools.zip_longest(*leading, fillvalue=0.0))]
            self._recorder.trace.emit("weight_sample", sums=sums)

    def _next_batch(self, original: Function, iterator: Any) -> Any:
        graph = self._graph
        if not graph.follows():
            return original(iterator)
        outer, graph.phase = graph.phase, FlowPhase.LOADING
        try:
            batch = original(iterator)
        finally:
            graph.phase = outer
        with graph.working():
            held = [array for array in values.arrays_in(batch) if isinstance(array, torch.Tensor)]
            graph.mark(self._recorder.sites.here("batch"), FlowRole.BATCH, held, len(held))
        return batch

    def _read(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        graph = self._graph
        by_recorder = torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.Python)
        if graph.follows() and not by_recorder and not graph.hidden and graph.phase is FlowPhase.FORWARD:
            with graph.working():
                site = self._recorder.sites.here("read")
                held = values.arrays_in(args[:1]) if site.in_program else ()
                for tensor in held:
                    if isinstance(tensor, torch.Tensor):
                        graph.mark(site, FlowRole.READ, [tensor])
        return original(*args, **kwargs)
