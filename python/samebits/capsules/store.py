"""Writes a PyTorch op's capsule to the folder from which the runner collects it."""

import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch

from samebits.capsules import replay
from samebits.capsules.shrink import Case, shrink


def _encode(argument: Any, tensors: list[Any]) -> Any:
    """The inverse of replay.decode. Adds a copy of each tensor to `tensors`."""
    if isinstance(argument, list | tuple):
        return [_encode(item, tensors) for item in argument]
    if isinstance(argument, torch.Tensor):
        plain = type(argument) in (torch.Tensor, torch.nn.Parameter) and argument.layout is torch.strided
        if not plain or argument.is_quantized or argument.is_nested:
            raise replay.Invalid("it takes a tensor that is not a plain, dense one")
        tensors.append(argument.detach().clone())
        return {"input": len(tensors) - 1}
    if isinstance(argument, replay.CONSTANTS):
        return {"constant": str(argument).removeprefix("torch.")}
    if isinstance(argument, torch.device):
        return {"device": True}
    if argument is None or isinstance(argument, bool | int | float | str):
        return argument
    raise replay.Invalid(f"it takes a {type(argument).__name__}, which cannot be stored")


def describe(op: Any, args: Any, kwargs: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
    """The call, and its inputs as they are before it runs."""
    namespace, _, name = op._schema.name.partition("::")
    if namespace != "aten":
        raise replay.Invalid(f"it belongs to '{namespace}', and a capsule may need nothing but PyTorch")
    inputs: list[Any] = []
    call = {
        "version": replay.VERSION,
        "op": name,
        "overload": op._overloadname,
        "arguments": _encode(args, inputs),
        "keywords": {key: _encode(value, inputs) for key, value in kwargs.items()},
        "device": next((str(tensor.device) for tensor in inputs if not tensor.is_cpu), "cpu"),
        "flags": {
            "deterministic": torch.are_deterministic_algorithms_enabled(),
            "cudnn_deterministic": torch.backends.cudnn.deterministic,
            "cudnn_benchmark": torch.backends.cudnn.benchmark,
        },
    }
    return call, inputs


def _array(tensor: Any) -> Any:
    tensor = tensor.cpu().resolve_conj().resolve_neg()
    in_numpy = not tensor.is_floating_point() or tensor.dtype in (torch.float16, torch.float32, torch.float64)
    return (tensor if in_numpy else tensor.float()).contiguous().numpy()


def _write_file(path: Path, contents: bytes) -> None:
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    partial.write_bytes(contents)
    partial.replace(path)


def _stage(folder: Path, case: Case) -> None:
    device = case.call["device"]
    entries = [
        {
            "dtype": str(tensor.dtype).removeprefix("torch."),
            "order": sorted(range(tensor.dim()), key=tensor.stride, reverse=True),
            "on_host": tensor.is_cpu and device != "cpu",
            "synthetic": index in case.synthetic,
        }
        for index, tensor in enumerate(case.inputs)
    ]
    environment = replay.observation(device, case.sighting)["environment"]
    call = {**case.call, "inputs": entries, "tries": case.sighting.tries, "environment": environment}
    archive = io.BytesIO()
    np.savez_compressed(
        archive,
        capsule=np.frombuffer(json.dumps(call).encode(), np.uint8),
        result=_array(case.sighting.result),
        reference=_array(case.sighting.reference),
        **{f"input{index}": _array(tensor) for index, tensor in enumerate(case.inputs)},
    )
    _write_file(folder / "capsule.py", Path(replay.__file__).read_bytes())
    _write_file(folder / "capsule.npz", archive.getvalue())
    own = [str(index) for index in range(len(entries)) if index not in case.synthetic]
    _write_file(folder / "own-values", ", ".join(own).encode())


def make(folder: Path, call: dict[str, Any], inputs: list[Any]) -> None:
    sighting = replay.seek(call, inputs)
    if not sighting.conflict():
        raise replay.Invalid("the fault did not show when the op ran on its own")
    case = Case(call, inputs, frozenset(), sighting)
    _stage(folder, case)  # saved first, in case shrinking crashes the kernel
    _stage(folder, shrink(case))
