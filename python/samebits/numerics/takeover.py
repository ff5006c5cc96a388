"""Installs our kernels, turns off PyTorch's fast paths that bypass them, and watches those that remain."""

import importlib
import pkgutil
from types import ModuleType
from typing import Any

import torch
from torch.backends import opt_einsum

import samebits
from samebits.numerics import dispatch, initializers, ops, promise
from samebits.recorder.hooks import Function, after_import, wrap


def _compile_graph(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    promise.void("torch.compile", "compiled code has kernels of its own; TORCH_COMPILE_DISABLE=1 runs it eagerly")
    return original(*args, **kwargs)


def _watch_compiler(dynamo: ModuleType) -> None:
    dynamo.trace_rules.add(samebits)  # or it would compile our kernels
    wrap(dynamo.output_graph.OutputGraph, "call_user_compiler", _compile_graph, shielded=False)


def _watch_compiled_packages(package: ModuleType) -> None:
    def call(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        promise.void("a model from AOTInductor", "compiled code has kernels of its own")
        return original(*args, **kwargs)

    wrap(package.AOTICompiledModel, "__call__", call, shielded=False)


def _set_flush_denormal(original: Function, mode: bool) -> Any:
    if mode:
        promise.void("set_flush_denormal", "it acts on one thread, so results depend on which thread computes them")
    return original(mode)


def _find_op(original: Function, namespace: Any, name: str) -> Any:
    """Watches an op when Python first looks it up, since libraries such as torchvision register theirs later."""
    packet = original(namespace, name)
    if namespace.name != "aten" and isinstance(packet, torch._ops.OpOverloadPacket):
        dispatch.watch(f"{namespace.name}::{name}.{overload}".rstrip(".") for overload in packet._overload_names)
    return packet


def install() -> None:
    for module in pkgutil.iter_modules(ops.__path__):
        importlib.import_module(f"{ops.__name__}.{module.name}")
    dispatch.install()
    # Without these fused kernels, recurrent layers, transformer layers and TorchScript consist of covered ops.
    torch._C._set_mkldnn_enabled(False)
    torch.backends.mha.set_fastpath_enabled(False)
    opt_einsum.set_flags(False)  # where it is installed, it reorders products by their sizes
    if hasattr(torch._C, "_jit_set_texpr_fuser_enabled"):
        torch._C._jit_set_texpr_fuser_enabled(False)
    torch.nn.init._no_grad_trunc_normal_ = initializers.truncated_normal
    wrap(torch, "set_flush_denormal", _set_flush_denormal, shielded=False)
    wrap(torch._ops._OpNamespace, "__getattr__", _find_op, shielded=False)
    after_import("torch._dynamo", _watch_compiler)
    after_import("torch.export.pt2_archive._package", _watch_compiled_packages)
