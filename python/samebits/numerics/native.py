"""Loads the C++ arithmetic (python/numerics), and gives it PyTorch's threads."""

import os
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import torch

_LIBRARY = "libsamebits_numerics.so"


def _find_library() -> Path:
    """The command names the recorder's library, which lies beside this one. Both are installed in lib/samebits."""
    recorder = os.environ.get("SAMEBITS_LIBRARY")
    places = [Path(recorder).parent] if recorder else [folder / "lib/samebits" for folder in Path(__file__).parents]
    for place in places:
        if (place / _LIBRARY).exists():
            return place / _LIBRARY
    raise ImportError(f"samebits cannot find its {_LIBRARY}; install samebits again")


def _load_extension() -> ModuleType:
    loader = ExtensionFileLoader("samebits.numerics._native", str(_find_library()))
    return loader.create_module(ModuleSpec(loader.name, loader, origin=loader.path))


if TYPE_CHECKING:
    from samebits.numerics import _native

    extension = _native
else:
    extension = _load_extension()

extension.use_torch(torch, str(Path(torch.__file__).parent / "lib/libtorch_cpu.so"))
# Where PyTorch is held to a narrower instruction set, so are these kernels. That changes only their speed.
if torch.backends.cpu.get_cpu_capability() in ("AVX2", "DEFAULT"):
    extension.limit_simd("AVX2")
