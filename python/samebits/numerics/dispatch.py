"""Puts our kernels into PyTorch's dispatcher, and a watch on every kernel that is neither ours nor exact.

Both go at the BackendSelect dispatch key, which each call passes last before the device's own kernel. So they see all
threads and the backward pass, lie below autograd, autocast and dispatch modes, and cost other ops nothing. An op that
PyTorch composes from others needs neither, since its parts come by here.

The recorder observes draws at that same key, so samplers replace the CPU's kernel instead.
"""

import functools
import warnings
from collections.abc import Callable, Iterator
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
# These have no CPU kernel of their own, and yet compute without calling other ops.
_HIDDEN_KERNELS = (
    "mkldnn_convolution",
    "_nnpack_spatial_convolution",
    "_grid_sampler_2d_cpu_fallback",
    "kaiser_window",
)

_has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
_autocasting = functools.partial(torch.is_autocast_enabled, "cpu")

_libraries: dict[str, Any] = {}  # a registration lasts as long as its library
_seen: set[str] = set()
_originals: dict[str, Callable[..., Any]] = {}


class _DenseCpu(dict[int, bool]):
    """By the bits of a set of dispatch keys."""

    def __missing__(self, bits: int) -> bool:
        keys = torch._C.DispatchKeySet.from_raw_repr(bits)
        self[bits] = dense = (keys & _BELOW).highestPriorityTypeId() == _Key.CPU
        return dense


_is_dense_cpu = _DenseCpu()


def _tensors(values: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _as_tensor(number: Any, partner: Any) -> Any:
    dtype = torch.result_type(partner, number)
    try:
        return torch.scalar_tensor(number, dtype=dtype, device="cpu")
    except RuntimeError:  # it overflows, which an operand may
        return torch.tensor(number, dtype=torch.float64 if type(number) is float else None, device="cpu").to(dtype)


class _Original:
    """PyTorch's own kernel for one overload."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.handle = torch._C._dispatch_find_schema_or_throw(*name.partition(".")[::2])
        self.is_sampler = any(argument.name == "generator" for argument in self.handle.schema().arguments)
        self.is_sampler |= name.startswith(("aten::native_dropout", "aten::_scaled_dot_product"))
        self.key = "CPU" if self.is_sampler or _has_kernel(name, "BackendSelect") else "BackendSelect"
        # Unlike the replaced kernel, a redispatch releases the GIL, which a kernel's threads need if they call ours.
        self.call = self.handle.redispatch_boxed
        if self.key == "CPU":
            self.call = torch._C._dispatch_get_computed_kernel_for_dispatch_key(name, _Key.CPU).call_boxed

    @functools.cached_property
    def _tensor_places(self) -> list[int]:
        return [
            place for place, argument in enumerate(self.handle.schema().arguments) if str(argument.type) == "Tensor"
        ]

    def run(self, keys: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        for place in self._tensor_places:
            if place < len(args) and type(args[place]) in (int, float, bool, complex):
                partner = args[0 if place else 1] if len(args) > 1 else args[0]
                args = *args[:place], _as_tensor(args[place], partner), *args[place + 1 :]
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
    _libraries[namespace].impl(overload, function, key, with_keyset=True, allow_override=True)


def _replace(name: str, ours: Kernel) -> None:
    original = _Original(name)

    def run(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not _is_dense_cpu[keys.raw_repr()]:
            return original.run_watched(keys, args, kwargs, "only dense tensors on the CPU are covered")
        try:
            if _autocasting():
                with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST):
                    result = ours(*args, **kwargs)
            else:
                result = ours(*args, **kwargs)
        except Exception as error:
            failure = f"samebits's kernel failed on these arguments ({type(error).__name__}: {error})"
        else:
            if result is EXACT:
                return original.run(keys, args, kwargs)
            if result is not NotImplemented:
                return result
            failure = "samebits's kernel does not cover these arguments"
        return original.run_watched(keys, args, kwargs, failure)

    _originals[name] = original.run
    _register(name, original.key, run)


def _compose(name: str, ours: Kernel) -> None:
    packet, _, overload = name.removeprefix("aten::").partition(".")
    op = getattr(getattr(torch.ops.aten, packet), overload or "default")

    def run(_keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = ours(*args, **kwargs) if next(_tensors(args)).is_cpu else NotImplemented
        return op._op_dk(_Key.CompositeImplicitAutograd, *args, **kwargs) if result is NotImplemented else result

    for key in ("AutogradCPU", "CPU"):  # inference mode skips the first
        _register(name, key, run)


def _watch(name: str) -> None:
    original = _Original(name)

    def run(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        return original.run_watched(keys, args, kwargs, "its kernel is neither samebits's nor known to be exact")

    _register(name, original.key, run)


def _computes(name: str) -> bool:
    namespace, _, op = name.partition(".")[0].partition("::")
    if namespace == "aten":
        return not is_exact(op) and (_has_kernel(name, "CPU") or op in _HIDDEN_KERNELS)
    if namespace == "c10d":  # collectives.py follows these
        return False
    return any(_has_kernel(name, key) for key in ("CPU", *_OTHER_LAYOUTS))


def watch_new_ops() -> None:
    """Libraries such as torchvision add ops when they are loaded."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch warns when a kernel is replaced
        for name in set(torch._C._dispatch_get_all_op_names()) - _seen:
            _seen.add(name)
            if _computes(name):
                _watch(name)


def original(overload: str, /, *args: Any, **kwargs: Any) -> Any:
    """Calls PyTorch's own kernel for an overload that has one of ours. The caller answers for its exactness."""
    return _originals["aten::" + overload](_CPU, args, kwargs)


def install() -> None:
    kernels = {variant: made for overload, ours in KERNELS.items() for variant, made in derived(overload, ours)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for table, register in ((kernels | KERNELS, _replace), (COMPOSITES, _compose)):
            for overload, ours in table.items():
                if torch._C._dispatch_has_kernel(name := "aten::" + overload):
                    register(name, ours)
                    _seen.add(name)
    watch_new_ops()
