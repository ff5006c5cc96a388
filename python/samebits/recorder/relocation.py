"""Makes a program that runs in a copy of its checkout import the copy's modules.

PYTHONPATH and editable installs name the user's own checkout, and `diff --rev` would compare that with itself.
"""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from types import ModuleType


class _Relocator:
    def __init__(self, checkout: str, copy: str) -> None:
        self._checkout, self._copy = os.path.join(checkout, ""), copy

    def moved(self, path: str) -> str:
        """The path's counterpart in the copy. Untracked folders, such as a virtual environment, are only links."""
        real = os.path.join(os.path.realpath(path), "")
        if not real.startswith(self._checkout):
            return path
        twin = os.path.normpath(os.path.join(self._copy, real.removeprefix(self._checkout)))
        return twin if os.path.exists(twin) and not os.path.samefile(twin, path) else path

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if path is not None:  # a submodule is found through its package
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                twin = self.moved(spec.origin) if spec.origin and spec.has_location else spec.origin
                return spec if twin == spec.origin else spec_from_file_location(name, twin)
        return None


def install(checkout: str, copy: str) -> None:
    relocator = _Relocator(checkout, copy)
    sys.path[:] = map(relocator.moved, sys.path)
    sys.meta_path.insert(0, relocator)
