"""Digests of tensors, on any device."""

from typing import Any

import torch

from samebits.recorder.native import Value, combine, digest_memory, extension

PLAIN = (torch.Tensor, torch.nn.Parameter)


class _DtypeNames(dict[Any, str]):
    def __missing__(self, dtype: Any) -> str:
        name = self[dtype] = str(dtype).removeprefix("torch.")
        return name


dtype_names = _DtypeNames()


class unobserved:
    """The recorder's own tensor operations must be seen by no mode, subclass or gradient."""

    def __enter__(self) -> None:
        self._guards = torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction()
        for guard in self._guards:
            guard.__enter__()
        self._gradients = torch.is_grad_enabled()
        torch._C._set_grad_enabled(False)

    def __exit__(self, *exception: object) -> None:
        torch._C._set_grad_enabled(self._gradients)
        for guard in reversed(self._guards):
            guard.__exit__(None, None, None)


def has_memory(tensor: Any) -> bool:
    """Whether its elements lie in one strided block."""
    if type(tensor) not in PLAIN and torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
        return False
    return tensor.layout is torch.strided and not (tensor.is_meta or tensor.is_nested or tensor._is_zerotensor())


def storage_of(tensor: Any) -> int:
    return int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())


reader = extension.TensorReader(torch, has_memory, dtype_names, Value)
block_of = reader.block_of


def _on_host(tensor: Any) -> Any:
    return tensor if tensor.is_cpu and tensor.is_contiguous() else tensor.detach().cpu().contiguous()


def digest(tensor: Any) -> int:
    """0 for a tensor whose elements cannot be reached."""
    if (block := block_of(tensor)) and block[2] >= 0 and tensor.is_contiguous():
        return digest_memory(*block[1:])
    if hasattr(tensor, "_local_tensor"):  # this rank's shard of a distributed tensor
        return digest(tensor._local_tensor)
    if tensor.layout is torch.sparse_coo:
        return combine(digest(tensor._indices()), digest(tensor._values()))
    if not has_memory(tensor) or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return 0
    tensor = _on_host(tensor)
    return digest_memory(tensor.data_ptr(), tensor.nbytes)


def value(tensor: Any) -> Value:
    return Value(digest(tensor), dtype_names[tensor.dtype], () if tensor.is_nested else tuple(tensor.shape))


def _unobserved_value(tensor: Any) -> Value:
    with unobserved():
        return value(tensor)


def values_of(tensors: list[Any]) -> list[Value]:
    return [reader.dense_value(tensor) or _unobserved_value(tensor) for tensor in tensors]


def parameters_of(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


class Tensors:
    def value(self, array: Any) -> Value:
        return reader.dense_value(array) or _unobserved_value(array)

    def numbers(self, array: Any, most: int | None) -> list[float]:
        if (numbers := reader.dense_numbers(array, most)) is not None:
            return numbers
        with unobserved():
            if not has_memory(array) or array.is_complex() or array.is_quantized:
                return []
            return [float(number) for number in array.reshape(-1)[:most].tolist()]

    def rows(self, array: Any) -> list[int]:
        with unobserved():
            if not has_memory(array) or not array.dim() or not array.numel():
                return []
            array = _on_host(array)
            return extension.digest_rows(array.data_ptr(), array.nbytes // len(array), len(array))
