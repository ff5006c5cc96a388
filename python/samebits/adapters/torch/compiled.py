"""Records torch.compile and TorchScript from outside: what enters and leaves each call, and whether it drew."""

import functools
import os
import weakref
from types import ModuleType
from typing import Any

import torch

import samebits
from samebits.adapters.torch.draws import Draws
from samebits.adapters.torch.lineage import FROM_MODEL, Lineage
from samebits.adapters.torch.ops import OpRecorder
from samebits.adapters.torch.tensors import has_memory, storage_of
from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap, wrapped
from samebits.recorder.staging import Region

_WHAT = "compiled PyTorch code"


class _Compiled:
    def __init__(self, recorder: Recorder, ops: OpRecorder, draws: Draws, lineage: Lineage, enter: Function) -> None:
        self._enter = enter
        self._recorder, self._ops, self._draws, self._lineage = recorder, ops, draws, lineage
        self._scripted: weakref.WeakKeyDictionary[Any, tuple[Region, Any]] = weakref.WeakKeyDictionary()

    def install(self) -> None:
        wrap(torch, "compile", self._compile)
        self._recorder.after_import("torch._dynamo", _WHAT, _hide_recorder)
        if not hasattr(torch.jit, "script"):  # TorchScript is gone from later releases
            return
        for name in ("script", "trace"):
            wrap(torch.jit, name, functools.partial(self._script, name))
        for cls in (torch.jit.ScriptFunction, torch.jit.ScriptModule):
            wrap(cls, "__call__", self._call_scripted)

    def _run(self, region: Region, module: Any, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        if self._recorder.context.muted or self._recorder.context.frozen_draws is not None:
            return function(*args, **kwargs)
        operands = [array for array in values.arrays_in((args, kwargs)) if isinstance(array, torch.Tensor)]
        operands += module.parameters() if isinstance(module, torch.nn.Module) else ()
        device = operands[0].device if operands else torch.device("cpu")
        call = functools.partial(self._enter, function, *args, **kwargs)
        lineage = self._lineage
        with self._ops.suspended():
            result = self._draws.across(region.site, lambda: region.run(call, operands), device)
        with self._recorder.guard(_WHAT):
            drawn, lineage.drawn.latest = lineage.drawn.latest, None
            marks = drawn[0] if drawn else 0
            for tensor in operands:
                marks |= lineage.marks_of(tensor) | (FROM_MODEL if tensor.requires_grad else 0)
            for tensor in values.arrays_in(result):
                if isinstance(tensor, torch.Tensor) and has_memory(tensor):
                    lineage.marks[storage_of(tensor)] = marks
        return result

    def _compile(self, original: Function, model: Any = None, **options: Any) -> Any:
        if model is None:
            return functools.partial(self._compile, original, **options)
        if _is_torchs_own() or isinstance(model, type):
            return original(model, **options)
        with self._ops.suspended():
            compiled = original(model, **options)
        if self._recorder.settings.eager:
            torch.compiler.set_stance("force_eager")  # unlike turning the compiler off, this keeps state_dict's keys
        run = functools.partial(self._run, Region(self._recorder, "torch.compile"), getattr(model, "__self__", model))
        if not isinstance(compiled, torch.nn.Module):
            return wrapped(compiled, run)
        if compiled is not model:
            compiled.forward = wrapped(compiled.forward, run)
        return compiled

    def _script(self, name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if name == "script" and len(args) < 3:
            kwargs["_frames_up"] = kwargs.get("_frames_up", 0) + 2  # it looks for names in its caller's frame
        if sites.caller() is not sites.Owner.USER:
            return original(*args, **kwargs)
        region = Region(self._recorder, f"torch.jit.{name}")
        with self._ops.suspended(), region.tracing():
            scripted = original(*args, **kwargs)
        if isinstance(scripted, torch.jit.ScriptFunction | torch.jit.ScriptModule) and args and args[0] is not scripted:
            self._scripted[scripted] = region, args[0]
        return scripted

    def _call_scripted(self, original: Function, scripted: Any, /, *args: Any, **kwargs: Any) -> Any:
        call: Function = functools.partial(original, scripted)
        if scripted not in self._scripted:
            return call(*args, **kwargs)
        region, source = self._scripted[scripted]
        # The eager run calls the source function. It was still scripted or traced, so that tracing consumes the same
        # random numbers in both modes.
        if self._recorder.settings.eager:
            call = source
            if isinstance(source, torch.nn.Module) and source.training != scripted.training:
                source.train(scripted.training)
        return self._run(region, scripted, call, *args, **kwargs)


def _is_torchs_own() -> bool:
    """Whether PyTorch itself called torch.compile, as it does for torch.cond."""
    return next(sites.stack()).f_code.co_filename.startswith(os.path.join(torch.__path__[0], "_"))


def _hide_recorder(dynamo: ModuleType) -> None:
    """Tells Dynamo to skip the recorder's wrappers, which it would otherwise compile along with the program."""
    dynamo.trace_rules.add(samebits)


def _call(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def install(recorder: Recorder, ops: OpRecorder, draws: Draws, lineage: Lineage, enter: Function | None) -> None:
    """Compiled code is called through `enter(function, *args, **kwargs)`, which may hide hooks from the compiler."""
    _Compiled(recorder, ops, draws, lineage, enter or _call).install()
