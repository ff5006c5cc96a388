"""Loads the C++ arithmetic (python/native/numerics)."""

import os
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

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
