"""Digests of tensors. CPU tensors are hashed in place, and other devices hash their own (see device_digests.py)."""

from typing import Any, cast

import torch

from samebits.adapters.torch import device_digests
from samebits.adapters.torch.device_digests import Started
from samebits.recorder.native import Value, combine, digest_memory, extension
from samebits.recorder.settings import Digests

PLAIN = (torch.Tensor, torch.nn.Parameter)


class _DtypeNames(dict[Any, str]):
    def __missing__(self, dtype: Any) -> str:
        name = self[dtype] = str(dtype).removeprefix("torch.")
        return name


dtype_names = _DtypeNames()


class unobserved:
    """Hides the recorder's own tensor operations from dispatch modes, tensor subclasses and autograd."""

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
    """Whether the tensor's elements lie in one strided block of memory."""
    if type(tensor) not in PLAIN and torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
        return False
    return tensor.layout is torch.strided and not (tensor.is_meta or tensor.is_nested or tensor._is_zerotensor())


def storage_of(tensor: Any) -> int:
    return int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())


reader = extension.TensorReader(torch, has_memory, dtype_names, Value)
block_of = reader.block_of


class _Place:
    digests = Digests.OWN_DEVICE


def choose_place(digests: Digests) -> None:
    _Place.digests = digests
    reader.set_host_reads(digests is not Digests.TORCH)


def hashes_itself(tensor: Any) -> bool:
    """Whether the tensor's digest is computed with PyTorch's ops, as in device_digests.py."""
    return _Place.digests is Digests.TORCH or (_Place.digests is Digests.OWN_DEVICE and not tensor.is_cpu)


def _dense_on_host(tensor: Any) -> Any:
    return tensor if tensor.is_cpu and tensor.is_contiguous() else tensor.detach().cpu().contiguous()


def begin_digest(tensor: Any, size: int = -1) -> int | Started:
    """Returns the digest, a pending one for a device, or 0 if the elements cannot be reached.

    With a `size`, it digests that many bytes in the order in which they lie in memory.
    """
    if (block := block_of(tensor)) and block[2] >= 0 and (size >= 0 or tensor.is_contiguous()):
        return digest_memory(*block[1:])
    if hasattr(tensor, "_local_tensor"):  # this rank's shard of a distributed tensor
        return begin_digest(tensor._local_tensor)
    if tensor.layout is torch.sparse_coo:
        return combine(digest(tensor._indices()), digest(tensor._values()))
    if not has_memory(tensor) or torch._C._functorch.is_functorch_wrapped_tensor(tensor) or reader.capturing():
        return 0
    if hashes_itself(tensor) and tensor.numel() and not tensor.is_quantized:
        with unobserved():
            return device_digests.start(*((tensor, size) if size >= 0 else (tensor.contiguous(), tensor.nbytes)))
    if size >= 0 and not tensor.is_contiguous():
        tensor = tensor.as_strided((size // tensor.element_size(),), (1,))
    tensor = _dense_on_host(tensor)
    return digest_memory(tensor.data_ptr(), tensor.nbytes)


def read_back(started: list[Started]) -> list[int]:
    with unobserved():
        return device_digests.read_back(started)


def digest(tensor: Any) -> int:
    begun = begin_digest(tensor)
    return read_back([begun])[0] if isinstance(begun, Started) else begun


def with_digest(tensor: Any, digest: int) -> Value:
    return Value(digest, dtype_names[tensor.dtype], () if tensor.is_nested else tuple(tensor.shape))


def value(tensor: Any) -> Value:
    return with_digest(tensor, digest(tensor))


def values_of(tensors: list[Any]) -> list[Value]:
    """Digests many tensors, synchronizing only once with each device."""
    dense = [reader.dense_value(tensor) for tensor in tensors]
    if all(dense):
        return cast(list[Value], dense)
    with unobserved():
        begun = [value.digest if value else begin_digest(tensor) for value, tensor in zip(dense, tensors, strict=True)]
        late = iter(read_back([one for one in begun if isinstance(one, Started)]))
        digests = [next(late) if isinstance(one, Started) else one for one in begun]
        return list(map(with_digest, tensors, digests))


def on_host(value: Any) -> Any:
    """Copies a tensor from its device to the host. Returns anything else unchanged."""
    with unobserved():
        elsewhere = isinstance(value, torch.Tensor) and has_memory(value) and not value.is_cpu
        return _dense_on_host(value) if elsewhere else value


def host_digests(tensors: list[Any]) -> list[int]:
    """Digests that do not depend on the tensors' device, since a checkpoint may be loaded onto another one."""
    return [value.digest for value in values_of(list(map(on_host, tensors)))]


def parameters_of(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


class Tensors:
    def value(self, array: Any) -> Value:
        return reader.dense_value(array) or values_of([array])[0]

    def numbers(self, array: Any, most: int | None) -> list[float]:
        if (numbers := reader.dense_numbers(array, most)) is not None:
            return numbers
        with unobserved():
            if not has_memory(array) or reader.capturing() or array.is_complex() or array.is_quantized:
                return []
            return [float(number) for number in array.reshape(-1)[:most].tolist()]

    def rows(self, array: Any) -> list[int]:
        with unobserved():
            if not has_memory(array) or not array.dim() or not array.numel():
                return []
            array = _dense_on_host(array)
            return extension.digest_rows(array.data_ptr(), array.nbytes // len(array), len(array))
