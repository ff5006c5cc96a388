"""Splices values from one run into another.

The runner gives each run a plan that lists node inputs. One run saves those inputs to files, and the other run's ops
get them in place of their own.
"""

import array
import ctypes
import os
from typing import Any, NamedTuple

import torch

from samebits.adapters.torch.dataflow.memory import widened
from samebits.adapters.torch.tensors import dtype_names
from samebits.recorder.settings import Settings


class Spliced(NamedTuple):
    own: Any
    precise: Any  # in float64, or None


def _read_plan(path: str) -> dict[tuple[int, int], int]:
    """Maps a node's identity and an input's index to the number that names the value's file."""
    words = array.array("Q")
    if path:
        with open(path, "rb") as file:
            words.frombytes(file.read())
    return {(words[at], words[at + 1]): words[at + 2] for at in range(0, len(words), 3)}


class Splices:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.flow_values
        self._saves, self._splices = _read_plan(settings.saves), _read_plan(settings.splices)

    def exchange(self, identity: int, index: int, tensor: Any, precise: Any) -> Spliced | None:
        if (name := self._saves.get((identity, index))) is not None and not os.path.exists(self._path(name)):
            with open(os.open(self._path(name), os.O_CREAT | os.O_WRONLY, 0o600), "wb") as file:
                file.write(f"{dtype_names[tensor.dtype]}\n".encode())
                for part in (tensor,) if precise is None else (tensor, precise):
                    dense = part.resolve_conj().cpu().contiguous()
                    file.write((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr()))
        name = self._splices.get((identity, index))
        return self._load(name, tensor) if name is not None and os.path.exists(self._path(name)) else None

    def _path(self, name: int) -> str:
        return f"{self._folder}/{name:016x}"

    def _load(self, name: int, like: Any) -> Spliced:
        parts = []
        with open(os.open(self._path(name), os.O_RDONLY), "rb") as file:
            dtype = getattr(torch, file.readline().decode().strip())
            for kind in (dtype, widened(dtype)):
                part = torch.empty(like.shape, dtype=kind, device="cpu")
                if file.readinto((ctypes.c_char * part.nbytes).from_address(part.data_ptr())):
                    parts.append(part.to(like.device))
        # Keep the original strides: they choose the kernel, and so affect the bits.
        own = torch.empty_like(like) if 0 in like.stride() else like.new_empty_strided(like.shape, like.stride())
        best = parts[-1].to(widened(like.dtype)) if len(parts) > 1 or dtype is not like.dtype else None
        return Spliced(own.copy_(parts[0]), best)
