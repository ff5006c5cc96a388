"""Digests of tensors, on any device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from samebits.recorder.native import Value, combine, digest_memory

PLAIN = (torch.Tensor, torch.nn.Parameter)


class _DtypeNames(dict[Any, str]):
    def __missing__(self, dtype: Any) -> str:
        name = self[dtype] = str(dtype).removeprefix("torch.")
        return name


dtype_names = _DtypeNames()


@contextmanager
def unobserved() -> Iterator[None]:
    """The recorder's own tensor operations must be seen by no mode, subclass or gradient."""
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), torch.no_grad():
        yield


def has_memory(tensor: Any) -> bool:
    """Whether its elements lie in one strided block."""
    if type(tensor) not in PLAIN and torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
        return False
    return tensor.layout is torch.strided and not (tensor.is_meta or tensor.is_nested or tensor._is_zerotensor())


def storage_of(tensor: Any) -> int:
    return int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())


def digest_in_memory_order(tensor: Any) -> int:
    """Copies nothing for a transposed or expanded tensor, which so gets the digest of the one that it views."""
    if tensor.is_cpu and tensor.is_contiguous():
        return digest_memory(tensor.data_ptr(), tensor.nbytes)
    if tensor.is_cpu:
        span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
        if 0 < span <= tensor.numel():
            return digest_memory(tensor.data_ptr(), span * tensor.element_size())
    return _digest_in_row_order(tensor)


def _on_host(tensor: Any) -> Any:
    return tensor if tensor.is_cpu and tensor.is_contiguous() else tensor.detach().cpu().contiguous()


def _digest_in_row_order(tensor: Any) -> int:
    tensor = _on_host(tensor)
    return digest_memory(tensor.data_ptr(), tensor.nbytes)


def digest(tensor: Any) -> int:
    """0 for a tensor whose elements cannot be reached."""
    if hasattr(tensor, "_local_tensor"):  # this rank's shard of a distributed tensor
        return digest(tensor._local_tensor)
    if tensor.layout is torch.sparse_coo:
        return combine(digest(tensor._indices()), digest(tensor._values()))
    if not has_memory(tensor) or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return 0
    return _digest_in_row_order(tensor)


def value(tensor: Any) -> Value:
    return Value(digest(tensor), dtype_names[tensor.dtype], () if tensor.is_nested else tuple(tensor.shape))


class Tensors:
    def value(self, array: Any) -> Value:
        with unobserved():
            return value(array)

    def numbers(self, array: Any, most: int | None) -> list[float]:
        with unobserved():
            if not has_memory(array) or array.is_complex() or array.is_quantized:
                return []
            return [float(number) for number in array.detach().reshape(-1)[:most].tolist()]

    def rows(self, array: Any) -> list[int]:
        with unobserved():
            if not has_memory(array) or not array.dim() or not array.numel():
                return []
            array = _on_host(array)
            start, size = array.data_ptr(), array.nbytes // len(array)
            return [digest_memory(start + row * size, size) for row in range(len(array))]
