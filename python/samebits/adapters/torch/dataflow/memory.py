"""What is known about each storage: the op that last wrote it, and its values in higher precision."""

import weakref
from typing import Any

import torch

from samebits.adapters.torch.tensors import has_memory
from samebits.recorder.native import MASK
from samebits.recorder.sites import Site

View = tuple[str, str, Site]


def is_plain(tensor: Any) -> bool:
    return (
        has_memory(tensor)
        and not (tensor.is_quantized or tensor.is_neg())
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    )


def is_inexact(dtype: Any) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)


def widened(dtype: Any) -> Any:
    return torch.complex128 if dtype.is_complex else torch.float64 if dtype.is_floating_point else dtype


def geometry(tensor: Any) -> int:
    strides = tuple(stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1)
    return hash((tensor.storage_offset(), tuple(tensor.shape), strides, tensor.is_conj())) & MASK


def is_whole(tensor: Any) -> bool:
    return bool(tensor.nbytes == tensor.untyped_storage().nbytes())


def _element(tensor: Any) -> Any:
    """The real dtype of the tensor's elements, so that a complex view of real memory shares its precise values."""
    return tensor.dtype.to_real() if tensor.is_complex() else tensor.dtype


class Memory:
    def __init__(self, storage: weakref.ref[Any], step: int) -> None:
        self.storage = storage
        self.made_in = self.written_in = step
        self.producer = self.output = 0
        self.parts: dict[int, int] = {}  # by geometry: landmarks that cover only a part of the storage
        self.marked = False  # its producer is a landmark
        self.from_host = False  # host code may change it without any op
        self.views: dict[int, tuple[View, ...]] = {}  # by geometry
        self.detached_at: Site | None = None
        self.summaries: dict[int, dict[str, Any]] = {}  # by geometry
        self.dtype: Any = None
        self._precise: Any = None  # flat, in float64; None while it would equal the program's own values

    def whole(self) -> Any:
        storage = self.storage()
        return torch.empty(0, dtype=self.dtype, device=storage.device).set_(storage)  # type: ignore[union-attr]

    def precise(self, tensor: Any) -> Any:
        """The tensor's view of the precise values, or None if it has only its own values."""
        flat, element = self._precise, _element(tensor)
        if flat is None or element is not self.dtype:
            return None
        if flat.numel() * element.itemsize != tensor.untyped_storage().nbytes():  # it was resized
            return None
        if tensor.is_complex():
            flat = flat[: flat.numel() // 2 * 2].view(torch.complex128)
        view = flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        return view.conj() if tensor.is_conj() else view

    def writable(self, tensor: Any) -> Any:
        if (precise := self.precise(tensor)) is not None:
            return precise
        self.dtype = _element(tensor)
        self._precise = self.whole().to(widened(self.dtype), copy=True)
        return self.precise(tensor)

    def take(self, tensor: Any, precise: Any) -> None:
        """Stores the tensor's precise values. With None, they are reset to its own values."""
        self.summaries.clear()
        if precise is not None:
            self.writable(tensor).copy_(precise)
        elif is_whole(tensor):
            self.dtype, self._precise = _element(tensor), None
        elif (known := self.precise(tensor)) is not None:
            known.copy_(tensor)


class Memories(dict[int, Memory]):
    def of(self, tensor: Any, step: int) -> Memory:
        storage = tensor.untyped_storage()
        key = storage._cdata
        known = self.get(key)
        if known is None or known.storage() is not storage:
            known = self[key] = Memory(weakref.ref(storage, lambda _: self.pop(key, None)), step)
            known.dtype = _element(tensor)
        return known
