"""Reproducible numerics for PyTorch: the same bits on every x86 processor, for any thread count and in any batch.

docs/pytorch-numerics.md says what is covered. dispatch.py describes how ops are intercepted, and table.py how one is
added. Nothing here needs the recorder to run.
"""

import functools
import importlib
from types import ModuleType
from typing import Any

from samebits.numerics import other_libraries
from samebits.recorder.hooks import Function, after_import, wrap


def _take_over_torch(_torch: ModuleType) -> None:
    importlib.import_module("samebits.numerics.takeover").install()


class _EnablesWhenUnpickled:
    def __reduce__(self) -> Any:
        return enable, ()


def _follow_spawned_workers(spawn: ModuleType) -> None:
    def get_preparation_data(original: Function, name: str) -> dict[str, Any]:
        return {**original(name), "samebits": _EnablesWhenUnpickled()}

    wrap(spawn, "get_preparation_data", get_preparation_data, shielded=False)


@functools.cache
def enable() -> None:
    """Turns reproducible numerics on. It imports no library itself, so a process pays only for those it uses."""
    after_import("torch", _take_over_torch)
    after_import("multiprocessing.spawn", _follow_spawned_workers)
    other_libraries.watch()
