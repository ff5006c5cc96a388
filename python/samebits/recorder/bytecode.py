"""Keeps the recorder's bytecode in the user's cache when Python would not keep it beside the source.

Compiling the recorder takes longer than starting it, and every process of every run would have to.
"""

import marshal
import os
import sys
from importlib.machinery import FileFinder, SourceFileLoader
from importlib.util import source_hash
from types import CodeType
from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_CACHE_HOME = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")


class _CachingLoader(SourceFileLoader):
    def source_to_code(self, data: Any, path: Any, *args: Any, **kwargs: Any) -> CodeType:  # type: ignore[override]
        # source_hash differs between versions of Python, so each version gets its own file.
        name = source_hash(os.fsencode(f"{path} {sys.flags.optimize}")).hex()
        file = os.path.join(_CACHE_HOME, "samebits", "__pycache__", name + ".pyc")
        try:
            stored = self.get_data(file)
            if stored[:8] == source_hash(data + stored[8:]):  # also catches a damaged file
                cached: CodeType = marshal.loads(stored[8:])
                return cached
        except OSError:
            pass
        code = super().source_to_code(data, path, *args, **kwargs)
        compiled = marshal.dumps(code)
        self.set_data(file, source_hash(data + compiled) + compiled)  # atomic, and silent if it cannot write
        return code


def cache_if_needed() -> None:
    if os.path.isabs(_CACHE_HOME) and (sys.dont_write_bytecode or not os.access(_PACKAGE, os.W_OK)):
        for folder, inner, _ in os.walk(_PACKAGE):
            inner[:] = [name for name in inner if name != "__pycache__"]
            sys.path_importer_cache[folder] = FileFinder(folder, (_CachingLoader, [".py"]))
