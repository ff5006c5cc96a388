"""Loads the C++ arithmetic (python/numerics), and gives it PyTorch's threads."""

import os
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import torch

_LIBRARY = "libsamebits_numerics.so"


def _find_library() -> Path:
    """A wheel keeps the library in this package. The command keeps it beside the recorder's."""
    places = [Path(__file__).parent]
    if recorder := os.environ.get("SAMEBITS_LIBRARY"):
        places.append(Path(recorder).parent)
    for place in places:
        if (place / _LIBRARY).exists():
            return place / _LIBRARY
    raise ImportError(f"{_LIBRARY} is not in {' or '.join(map(str, places))}; install samebits again")


def _load_extension() -> ModuleType:
    loader = ExtensionFileLoader("samebits.numerics._native", str(_find_library()))
    return loader.create_module(ModuleSpec(loader.name, loader, origin=loader.path))


if TYPE_CHECKING:
    from samebits.numerics import _native

    extension = _native
else:
    extension = _load_extension()

extension.use_torch(torch, str(Path(torch.__file__).parent / "lib/libtorch_cpu.so"))
