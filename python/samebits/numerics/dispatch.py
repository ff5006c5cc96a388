"""Puts our kernels into PyTorch's dispatcher, and watches every kernel that is neither ours nor exact.

The *promise* is that a program computes the same bits on every processor, for any thread count and in any batch. Each
op that computes falls into one of three classes:

- Ours: table.py has a kernel for it, which runs in place of PyTorch's.
- *Exact*: exact.py lists PyTorch's kernel as giving the same bits everywhere. It is not intercepted.
- *Watched*: PyTorch's kernel runs, and if floating-point values are involved the user is told that this line *voids*
  the promise. The same happens when our kernel declines its arguments.

Kernels and watches go at the BackendSelect dispatch key, which each call passes just before the device's own kernel. So
they see all threads and the backward pass, lie below autograd, autocast and dispatch modes, and cost other ops nothing.
An op that PyTorch composes from others needs neither, since its parts pass through here.

The recorder observes draws at that same key, so our samplers replace the CPU kernel instead.
"""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from samebits.numerics import promise
from samebits.numerics.exact import is_exact
from samebits.numerics.table import COMPOSITES, EXACT, KERNELS, Kernel
from samebits.numerics.variants import derived

_Key = torch._C.DispatchKey
_BELOW = torch._C._dispatch_keyset_full_after(_Key.BackendSelect)
_CPU = torch._C.DispatchKeySet(_Key.CPU)
_AUTOCAST = torch._C.DispatchKeySet(_Key.AutocastCPU)
_OTHER_LAYOUTS = ("SparseCPU", "SparseCsrCPU", "QuantizedCPU", "MkldnnCPU", "NestedTensorCPU")
_OTHER_DEVICES = ("CUDA", "XPU", "MPS")
_ALLOCATIONS = ("aten::empty.memory_format", "aten::empty_strided")
# These have no CPU kernel of their own, yet compute without calling other ops, so they must be watched.
_HIDDEN_KERNELS = {
    "mkldnn_convolution",
    "_nnpack_spatial_convolution",
    "_grid_sampler_2d_cpu_fallback",
    "kaiser_window",
}
_NUMBERS = (int, float, bool, complex)
_ONLY_DENSE = "only dense tensors on the CPU are covered"

_has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
_autocasting = functools.partial(torch.is_autocast_enabled, "cpu")

_libraries: dict[str, Any] = {}  # kept alive, since a registration ends with its Library object
_intercepted: set[str] = set()
_originals: dict[str, Callable[..., Any]] = {}


class _DenseCpu(dict[int, bool]):
    """Caches whether a call is on dense CPU tensors, by the bits of its dispatch key set."""

    def __missing__(self, bits: int) -> bool:
        keys = torch._C.DispatchKeySet.from_raw_repr(bits)
        self[bits] = bool((keys & _BELOW).highestPriorityTypeId() == _Key.CPU)
        return self[bits]


_is_dense_cpu = _DenseCpu()


def _tensors(values: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _as_tensor(number: Any, partner: Any) -> Any:
    """A tensor that promotes with `partner` as the number would. Python cannot make PyTorch's wrapped numbers."""
    dtype = torch.result_type(partner, number)
    if dtype.is_floating_point and isinstance(partner, torch.Tensor) and partner.dim() and partner.dtype is dtype:
        return torch.scalar_tensor(number, dtype=torch.promote_types(dtype, torch.float32), device="cpu")
    return torch.tensor(number, dtype=torch.float64 if type(number) is float else None, device="cpu").to(dtype)


def _replaced_kernel(name: str, key: str) -> Callable[..., Any]:
    call: Callable[..., Any] = torch._C._dispatch_get_computed_kernel_for_dispatch_key(name, key).call_boxed
    return call


class _Original:
    """PyTorch's own kernel for one overload."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.handle = torch._C._dispatch_find_schema_or_throw(*name.partition(".")[::2])
        is_sampler = any(argument.name == "generator" for argument in self.handle.schema().arguments)
        is_sampler |= name.startswith(("aten::native_dropout", "aten::_scaled_dot_product"))
        self.key = "CPU" if is_sampler or _has_kernel(name, "BackendSelect") else "BackendSelect"
        # Redispatch where possible: it releases the GIL, which the kernel's threads need if they call our kernels.
        self.call = _replaced_kernel(name, "CPU") if self.key == "CPU" else self.handle.redispatch_boxed

    @functools.cached_property
    def _tensor_places(self) -> list[int]:
        arguments = self.handle.schema().arguments
        return [place for place, each in enumerate(arguments) if str(each.type) == "Tensor" and not each.kwarg_only]

    def run(self, keys: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        given = args
        for place in self._tensor_places:
            if type(given[place]) in _NUMBERS:
                partner = given[0 if place or len(given) == 1 else 1]
                args = *args[:place], _as_tensor(given[place], partner), *args[place + 1 :]
        return self.call(keys & _BELOW, *args, **kwargs)

    def run_watched(self, keys: Any, args: Any, kwargs: dict[str, Any], why: str) -> Any:
        result = self.run(keys, args, kwargs)
        for tensor in _tensors((*args, *kwargs.values(), result)):
            if (tensor.is_floating_point() or tensor.is_complex()) and not tensor.is_meta and tensor.numel():
                promise.void(self.name.partition(".")[0].removeprefix("aten::"), why)
                break
        return result


def _register(name: str, key: str, function: Kernel) -> None:
    namespace, _, overload = name.partition("::")
    if namespace not in _libraries:
        _libraries[namespace] = torch.library.Library(namespace, "IMPL")
    _intercepted.add(name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch warns when a kernel is replaced
        _libraries[namespace].impl(overload, function, key, with_keyset=True, allow_override=True)


def _replace(name: str, ours: Kernel) -> None:
    original = _Original(name)

    def run(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not _is_dense_cpu[keys.raw_repr()]:
            return original.run_watched(keys, args, kwargs, _ONLY_DENSE)
        failure = "samebits's kernel does not cover these arguments"
        try:
            if _autocasting():
                with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST):
                    result = ours(*args, **kwargs)
            else:
                result = ours(*args, **kwargs)
        except NotImplementedError:
            pass
        except Exception as error:
            failure = f"samebits's kernel failed on these arguments ({type(error).__name__}: {error})"
        else:
            if result is EXACT:
                return original.run(keys, args, kwargs)
            if result is not NotImplemented:
                return result
        return original.run_watched(keys, args, kwargs, failure)

    _originals[name] = original.run
    _register(name, original.key, run)


def _compose(name: str, ours: Kernel) -> None:
    def run(original: Callable[..., Any], keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(RuntimeError, IndexError):  # NotImplementedError is a RuntimeError
            if (result := ours(*args, **kwargs)) is not NotImplemented:
                return result
        return original(keys, *args, **kwargs)

    def decompose(_keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        packet, _, overload = name.removeprefix("aten::").partition(".")
        op = getattr(getattr(torch.ops.aten, packet), overload or "default")
        return op._op_dk(_Key.CompositeImplicitAutograd, *args, **kwargs)

    # Inference mode skips the autograd key, so the kernel is needed below it too.
    if _has_kernel(name, "CompositeImplicitAutograd"):
        for key in ("AutogradCPU", "CPU"):
            _register(name, key, functools.partial(run, decompose))
    else:
        _register(name, "AutogradCPU", functools.partial(run, _replaced_kernel(name, "AutogradCPU")))
        if not is_exact(name.removeprefix("aten::")):
            _replace(name, ours)


def _watch(name: str) -> None:
    original = _Original(name)

    def run(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        return original.run_watched(keys, args, kwargs, "its kernel is neither samebits's nor known to be exact")

    _register(name, original.key, run)


@functools.cache
def _first_tensor_on(device: str) -> None:
    promise.void(f"a {device} tensor", _ONLY_DENSE)


def _watch_device(name: str, device: str) -> None:
    original = _replaced_kernel(name, device)

    def run(*args: Any, **kwargs: Any) -> Any:
        _first_tensor_on(device)
        return original(*args, **kwargs)

    _register(name, device, run)


def _computes(name: str) -> bool:
    qualified = name.partition(".")[0]
    namespace, _, op = qualified.partition("::")
    if namespace == "aten":
        return not is_exact(op) and (_has_kernel(name, "CPU") or op in _HIDDEN_KERNELS)
    # Collectives without a kernel of ours only move data. An op written in Python calls other ops, which are watched.
    if "c10d" in namespace or namespace in ("prim", "profiler") or qualified in torch.library._defs:
        return False
    return any(_has_kernel(name, key) for key in ("CPU", "CompositeExplicitAutograd", *_OTHER_LAYOUTS))


def watch(names: Iterable[str]) -> None:
    """Watches those of the overloads whose kernels are neither ours nor exact."""
    for name in names:
        if name not in _intercepted and torch._C._dispatch_has_kernel(name) and _computes(name):
            _watch(name)


def original(overload: str, /, *args: Any, **kwargs: Any) -> Any:
    """Calls PyTorch's own kernel for an overload that we replace. The caller must make sure that it is exact."""
    return _originals["aten::" + overload](_CPU, args, kwargs)


def _qualified(table: dict[str, Kernel]) -> Iterator[tuple[str, Kernel]]:
    for overload, ours in table.items():
        if torch._C._dispatch_has_kernel(name := overload if "::" in overload else "aten::" + overload):
            yield name, ours


def add_kernels(kernels: dict[str, Kernel]) -> None:
    variants = {variant: made for overload, ours in kernels.items() for variant, made in derived(overload, ours)}
    for name, ours in _qualified(variants | kernels):
        _replace(name, ours)


def install() -> None:
    add_kernels(KERNELS)
    for name, ours in _qualified(COMPOSITES):
        _compose(name, ours)
    watch(torch._C._dispatch_get_all_op_names())
    for name in _ALLOCATIONS:
        for device in _OTHER_DEVICES:
            if _has_kernel(name, device):
                _watch_device(name, device)
