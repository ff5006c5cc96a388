"""Picks the calls to probe: a few calls of an outermost module, made without gradients or in eval mode.

A *look* is a call that is saved as a candidate. It becomes a probe only if no similar call has been probed.
"""

import collections
import inspect
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

import torch
from torch.utils.data import dataloader

from samebits.adapters.torch import models
from samebits.adapters.torch.batches import glue
from samebits.adapters.torch.batches.decoding import PROBED_STEPS, Decoding
from samebits.adapters.torch.batches.layouts import main_input
from samebits.adapters.torch.batches.measure import Blocked, Report
from samebits.adapters.torch.batches.padding import find_padding
from samebits.adapters.torch.batches.rows import RowProbes
from samebits.adapters.torch.batches.sandbox import Sandbox
from samebits.adapters.torch.batches.snapshot import Path, Snapshot, is_tensor, same_bits, tensors_in
from samebits.adapters.torch.batches.surroundings import WHAT, Probed, Surroundings
from samebits.adapters.torch.tensors import PLAIN, has_memory
from samebits.recorder import hooks, sites
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function
from samebits.recorder.native import Variation
from samebits.recorder.sites import Site

_MOST_PROBES = 24  # in one process
_MOST_LOOKS = 12  # calls of one model from one site, counted separately before and during training
_MOST_LOOKS_IN_ALL = 256
_BLOCKS_PER_PLACE = 2  # no_grad blocks from one site whose first ops are kept for `glue`
_MOST_BLOCKS = 64
_WRAPPERS = (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel)


class _Look:
    """One call that may be probed."""

    def __init__(self, site: Site, snapshot: Snapshot, main: Path, given: Any) -> None:
        self.site, self.snapshot, self.main = site, snapshot, main
        self.given = given  # the program's own main input, not the snapshot's copy
        self.continues = False


def _running_forward() -> tuple[FrameType, Any, tuple[Any, ...], dict[str, Any]] | None:
    """The outermost running `forward` that was called directly: its frame, module and current argument values."""
    found = None
    for frame in sites.stack():
        code = frame.f_code
        if code.co_name == "forward" and code.co_argcount:
            given = inspect.getargvalues(frame)
            module = given.locals.get(given.args[0])
            if models.is_module(module) and not isinstance(module, _WRAPPERS) and set(given.args) <= set(given.locals):
                named = {name: given.locals[name] for name in given.args[code.co_argcount :]}
                args = [given.locals[name] for name in given.args[1 : code.co_argcount]]
                found = (
                    frame,
                    module,
                    (*args, *given.locals.get(given.varargs or "", ())),
                    named | given.locals.get(given.keywords or "", {}),
                )
    return found


def _is_transformed() -> bool:
    """Whether the call is being traced, or runs under a functorch transform such as vmap."""
    return bool(torch._C._get_tracing_state() or torch._C._functorch.peek_interpreter_stack())


class Calls:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._call_module = torch.nn.Module.__call__
        self._sandbox = Sandbox(recorder, self._call_module)
        self._around = Surroundings(recorder)
        self._thread = threading.get_ident()
        self._depth = 0
        self._wrapped = 0  # the id of the module in the latest data-parallel wrapper
        self._in_forward = 0, 0  # the id and bytecode offset of the latest directly called `forward`'s frame
        self._hooks: list[tuple[Any, str, Any, Any]] = []
        self._looks: collections.Counter[object] = collections.Counter()
        self._blocks: collections.Counter[Site] = collections.Counter()
        self._probed: set[tuple[object, ...]] = set()
        self._located: set[tuple[type, bool]] = set()
        self._probes_left, self._looks_left = _MOST_PROBES, _MOST_LOOKS_IN_ALL
        self._decoding: tuple[Any, int, Decoding] | None = None  # its model, its training step, and the sequence
        self._longest: dict[type, tuple[int, ...]] = {}  # the largest sizes of the first argument, by the model's class
        self._loaded: list[Any] = []  # the latest batch that a loader made with default_collate

    def install(self) -> None:
        recorder = self._recorder
        self._hook(torch.nn.Module, "__call__", self._call)
        for block in (torch.no_grad, torch.inference_mode):
            self._hook(block, "__enter__", self._enter_block)
        for name in ("tolist", "numpy", "__repr__", "__reduce_ex__"):
            self._hook(torch.Tensor, name, self._read)
        for name in ("backward", "grad"):
            hooks.wrap(torch.autograd, name, self._differentiate)
        recorder.observe(dataloader._BaseDataLoaderIter, "__next__", WHAT, self._yielded)
        recorder.after_import("torch.export", WHAT, lambda module: hooks.wrap(module, "export", self.compiled))
        recorder.on_finish.append(lambda: self._around.update(finished=True))
        recorder.on_fork.append(self._forked)

    def _hook(self, owner: Any, name: str, around: Function) -> None:
        original = getattr(owner, name)
        stand_in = hooks.wrapped(original, around)
        stand_in.__dict__["_torchdynamo_inline"] = original
        self._hooks.append((owner, name, vars(owner).get(name), stand_in))
        setattr(owner, name, stand_in)

    def _forked(self) -> None:
        self._thread, self._depth = threading.get_ident(), 0
        self._around.forget()

    def _is_outermost(self) -> bool:
        return not self._depth and threading.get_ident() == self._thread and not self._recorder.context.probing

    def compiled(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Calls `function`, which may compile, with our hooks removed: the compiler expects PyTorch's own methods."""
        if self._recorder.context.probing or torch.nn.Module.__call__ is self._call_module:
            return function(*args, **kwargs)
        for owner, name, original, _ in self._hooks:
            setattr(owner, name, original) if original else delattr(owner, name)
        try:
            if not self._is_outermost():
                return function(*args, **kwargs)
            with self._around.aside():
                result = function(*args, **kwargs)
                with self._recorder.guard(WHAT):
                    self._around.computed((args, kwargs), result)
                return result
        finally:
            for owner, name, _, stand_in in self._hooks:
                setattr(owner, name, stand_in)

    def _yielded(self, batch: object, iterator: Any) -> None:
        stacked = iterator._collate_fn is dataloader.default_collate and iterator._auto_collation
        self._loaded = [tensor for tensor in tensors_in(batch) if has_memory(tensor)] if stacked else []

    def _loader_axis(self, given: Any, saved: Any) -> int | None:
        """The input's batch axis, if the input is the loader's tensor, a view of all of it, or a copy."""
        for tensor in self._loaded:
            if tensor.dim() and tensor.numel() == given.numel():
                if tensor.untyped_storage() is given.untyped_storage():
                    pairs = list(zip(given.shape, given.stride(), strict=True))
                    return pairs.index(pair) if (pair := (len(tensor), tensor.stride(0))) in pairs else None
                if same_bits(tensor.to(saved), saved):
                    return 0
        return None

    def _read(self, original: Function, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._around.active and self._is_outermost():
            with self._recorder.guard(WHAT):
                self._around.computed(tensor, None)
        return original(tensor, *args, **kwargs)

    def _differentiate(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if not self._around.active or not self._is_outermost():
            return original(*args, **kwargs)
        with self._around.aside(), self._inside():
            with self._recorder.guard(WHAT):
                self._around.differentiated(args[:1] or kwargs)
            return original(*args, **kwargs)

    def _enter_block(self, original: Function, block: Any) -> Any:
        if len(self._blocks) < _MOST_BLOCKS and self._is_outermost() and self._probes_left:
            with self._recorder.guard(WHAT):
                site = self._recorder.sites.here("no_grad")
                file = site.frames[0].file
                if site.in_program and (not file.startswith(torch.__path__[0]) or file.endswith("_contextlib.py")):
                    self._blocks[site] += 1
                    if self._blocks[site] <= _BLOCKS_PER_PLACE and not _is_transformed():
                        self._around.start_expressing()
                    else:
                        self._around.update()
        return original(block)

    @contextmanager
    def _inside(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def _call(self, original: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        recorder = self._recorder
        if recorder.context.probing:
            return self._sandbox.enter_layer(module, args, kwargs)
        if threading.get_ident() != self._thread and not torch.is_grad_enabled() and not self._depth:
            recorder.gap(f"{WHAT} in other threads", "only a process's main thread is probed")
        if not self._is_outermost() or self._only_passes_on(module):
            return original(module, *args, **kwargs)
        look = None
        with self._around.aside():
            with recorder.guard(WHAT):
                look = self._before(module, args, kwargs)
            with self._inside():
                result = original(module, *args, **kwargs)
            with recorder.guard(WHAT):
                self._around.computed((args, kwargs), result)
                if look:
                    with self._sandbox.opened():
                        probed = self._after(look, result, (args, kwargs) if look.snapshot.module is module else None)
                    if probed.reports:
                        self._around.follow(probed, tensors_in(result))
        return result

    def _only_passes_on(self, module: Any) -> bool:
        """Whether the module is only a wrapper, or has neither parameters nor layers.

        Calls inside it then count as outermost, and its own ops as code around the model.
        """
        if isinstance(module, _WRAPPERS):
            self._wrapped = id(module.module)
            return True
        if id(module) == self._wrapped:  # a trainer may replace `forward` by a whole step, with its logging
            return "forward" in vars(module) and not hasattr(module.forward, "__wrapped__")
        return not vars(module).get("_parameters", True) and not vars(module).get("_modules")

    def _before(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Look | None:
        recorder = self._recorder
        if args and is_tensor(args[0]) and has_memory(args[0]):
            known, shape = self._longest.get(type(module), ()), args[0].shape
            self._longest[type(module)] = tuple(map(max, known, shape)) if len(known) == len(shape) else tuple(shape)
        training = module.training and torch.is_grad_enabled() and not recorder.context.evaluating
        if training or recorder.context.muted or not self._looks_left or _is_transformed():
            return None
        site = recorder.sites.here("forward")
        place = id(module), site, recorder.step > 0
        self._looks[place] += 1
        if self._looks[place] > _MOST_LOOKS or not site.in_program:
            return None
        if direct := _running_forward():
            frame, module, args, kwargs = direct
            (earlier, progress), self._in_forward = self._in_forward, (id(frame), frame.f_lasti)
            if earlier == id(frame) and progress < frame.f_lasti:  # a later layer: the arguments may have changed
                return None
            outside = next((at for at, one in reversed(list(enumerate(site.frames))) if one.function == "forward"), -1)
            site = recorder.sites.at("forward", site.frames[outside + 1 :] or site.frames)
            if module.training and torch.is_grad_enabled():
                return None
        if not self._can_be_called_again(module, args, kwargs):
            return None
        self._looks_left -= 1
        if not self._looks_left or not self._probes_left:
            recorder.gap(
                f"{WHAT} of later calls",
                f"a process probes at most {_MOST_PROBES} calls among its first {_MOST_LOOKS_IN_ALL}",
            )
            self._looks_left = 0
            return None
        with self._sandbox.opened():
            snapshot = Snapshot(module, args, kwargs)
            if (main := main_input(snapshot.inputs)) is None:
                return None
            look = _Look(site, snapshot, main, snapshot.original(main))
            if not direct and self._decoding and self._decoding[0]() is module and self._decoding[1] == recorder.step:
                look.continues = self._decoding[2].extend(snapshot, main, self._longest.get(type(module), ()))
            return look

    def _can_be_called_again(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        layers = [layer for _, layer in models.layers(module)]
        weights = list(module.parameters())
        if not weights or any(map(torch.nn.parameter.is_lazy, weights)):
            return False  # a loss, metric or transform, or a lazy model that this call initializes
        what = f"{WHAT} of {type(module).__name__}"
        if any(isinstance(layer, torch.jit.ScriptModule) for layer in layers):
            self._recorder.gap(what, "TorchScript keeps a model's state where a probe cannot restore it")
            return False
        sharded = any(cls.__module__.startswith("torch.distributed") for layer in layers for cls in type(layer).__mro__)
        if sharded or any(type(weight) not in PLAIN for weight in weights):
            self._recorder.gap(what, "its weights are sharded, or of a tensor subclass")
            return False
        return all(has_memory(tensor) or tensor.is_sparse for tensor in tensors_in((args, kwargs, weights[:1])))

    def _after(self, look: _Look, result: object, arguments: object) -> Probed:
        """Probes a call once it has returned.

        `arguments` is None for a directly called `forward`, of which only the first layer has returned.
        """
        recorder, snapshot, outputs = self._recorder, look.snapshot, tensors_in(result)
        module = snapshot.module
        state = snapshot.changed_since()
        probed = Probed({"site": look.site, "called_at": recorder.step, "model": _name(module)}, [], outputs)
        model = look.site, tuple((type(layer), layer.training) for _, layer in models.layers(module))
        if arguments is not None:
            if not look.continues:
                self._decoding = weakref.ref(module), recorder.step, Decoding(snapshot, look.main)
            assert self._decoding
            self._decoding[2].returned(Snapshot(module, (arguments, result), {}))
        try:
            if look.continues:
                self._probe_cache(look, model, probed)
            else:
                self._probe_rows(look, model, probed, state, outputs if arguments is not None else [])
        except Blocked as blocked:
            probed.reports.append(
                Report({**({"variation": Variation.CACHE} if look.continues else {}), **blocked.fields})
            )
        if (type(module), look.continues) not in self._located:  # search for rounding only once per model
            for report in probed.reports:
                if report.locate:
                    self._located.add((type(module), look.continues))
                    with suppress(Blocked):
                        report.fields.update(report.locate())
        probed.reports = [report._replace(locate=None) for report in probed.reports]  # frees its large tensors
        if arguments is None:
            probed.reports = [report._replace(output=None) for report in probed.reports]
        return probed

    def _is_new(self, *key: object) -> bool:
        if key in self._probed:
            return False
        self._probed.add(key)
        self._probes_left -= 1
        return True

    def _probe_cache(self, look: _Look, model: object, probed: Probed) -> None:
        assert self._decoding
        decoding = self._decoding[2]
        if decoding.steps in PROBED_STEPS and self._is_new(model, decoding.steps, self._recorder.step > 0):
            probed.reports += decoding.probe(self._sandbox, look.snapshot) or []

    def _probe_rows(self, look: _Look, model: object, probed: Probed, state: set[int], outputs: list[Any]) -> None:
        snapshot, tensor = look.snapshot, look.snapshot.inputs[look.main]
        paddings = find_padding(snapshot)
        if len(tensor) == 1 and not paddings:
            return
        if not self._is_new(model, self._recorder.step > 0, len(tensor) > 1, any(one.certain for one in paddings)):
            return
        loader_axis = self._loader_axis(look.given, tensor) if is_tensor(look.given) else None
        probes = RowProbes(self._sandbox, snapshot, look.main, paddings, loader_axis)
        probed.reports = probes.reports
        probes.run(state)
        if not (layout := probes.layout):
            return
        probed.fields |= probes.fields
        # With three axes the first may be time, since a layer that treats all positions alike accepts either order.
        first_is_batch = layout.axis == 0 and (tensor.dim() != 3 or probes.fields["axis_known"])
        if first_is_batch and (change := glue.probe_input(self._around.operand_of(look.given))):
            probed.reports.append(Report(change, persists=True))
        others = {size for one in snapshot.inputs.values() for size in one.shape[: 1 if probes.fields["flat"] else 2]}
        for index, axis in layout.outputs.items():
            if index < len(outputs):
                output, padding = outputs[index], probes.padding
                if axis == 0 and output.dim() == 2 and output.shape[1] not in others - {len(output)}:
                    probed.scores[id(output)] = output
                if padding and axis == padding.batch_axis and output.shape[padding.time_axis :][:1] == (padding.size,):
                    probed.sequences[id(output)] = output, padding


def _name(module: Any) -> str:
    return type(getattr(module, "_orig_mod", module)).__name__


def install(recorder: Recorder) -> Calls:
    calls = Calls(recorder)
    calls.install()
    return calls
