"""Makes IPython compile each cell under its own name, and with the line numbers that the notebook shows."""

import ast
import os
from types import CodeType
from typing import Any

from samebits.adapters.jupyter.stored import StoredCell, code_cells
from samebits.recorder import cells, sites
from samebits.recorder.hooks import Function
from samebits.recorder.native import digest_text

_TIMED = ("<timed exec>", "<timed eval>")  # what %time and %%time call their code


def _with_lines_of(raw: str, python: str) -> str:
    """Puts back, as empty lines, those that IPython drops: blank ones at the top, and a magic's continuations."""
    written = raw.splitlines()
    at = next((index for index, line in enumerate(written) if line.strip()), 0)
    lines = ["\n" * at]
    for line in python.splitlines(keepends=True):
        lines.append(line)
        while at < len(written) and written[at].endswith("\\") and not line.rstrip("\r\n").endswith("\\"):
            lines.append("\n")
            at += 1
        at += 1
    return "".join(lines)


def calling_cell() -> tuple[str, int] | None:
    """The file and line of the innermost cell that is running."""
    frames = (frame for frame in sites.stack() if cells.is_cell(frame.f_code.co_filename))
    return next(((frame.f_code.co_filename, frame.f_lineno) for frame in frames), None)


class Compiling:
    def __init__(self) -> None:
        self.requested: tuple[str, str] | None = None  # the file and source of the cell that the client asks for
        self._sources: dict[str, list[str]] = {}
        self._included: list[tuple[str, list[StoredCell]]] = []  # notebooks under %run, with their cells yet to run
        self._compiled: list[CodeType] = []  # kept, since the line tracer tells statements apart by their addresses

    def _cell_magic(self) -> tuple[str, int] | None:
        """The file and line of the `%%` magic that is running, whose body is the rest of its cell."""
        file, line = calling_cell() or ("", 0)
        lines = self._sources.get(file, [])
        return (file, line) if 0 < line <= len(lines) and lines[line - 1].lstrip().startswith("%%") else None

    def transform(self, original: Function, shell: object, raw_cell: str) -> str:
        _, lines_before = self._cell_magic() or ("", 0)
        return "\n" * lines_before + _with_lines_of(raw_cell, original(shell, raw_cell))

    def name(self, _: Function, compiler: object, raw_code: str, *args: Any) -> str:
        if magic := self._cell_magic():
            return magic[0]
        file = self._file_for(raw_code)
        self._sources[file] = raw_code.splitlines()
        return file

    def _file_for(self, source: str) -> str:
        if self.requested and self.requested[1] == source and not calling_cell():
            return self.requested[0]
        for path, remaining in self._included[-1:]:
            if remaining and (cell := next((cell for cell in remaining if cell.source == source), None)):
                remaining.remove(cell)
                return cells.file_of(path, cell.number)
        return f"<ipython-input-{digest_text(source):x}>"  # ipykernel's own name holds the process id

    def compile(self, original: Function, compiler: object, source: Any, filename: str, *args: Any, **kw: Any) -> Any:
        if filename in _TIMED and (caller := calling_cell()):
            filename, line = caller
            if not self._cell_magic():
                ast.increment_lineno(source, line - 1)
        code = original(compiler, source, filename, *args, **kw)
        self._compiled.append(code)
        return code

    def include(self, original: Function, shell: object, fname: Any, *args: Any, **kwargs: Any) -> Any:
        path = os.path.abspath(os.path.expanduser(fname))
        self._included.append((path, code_cells(path) if path.endswith(".ipynb") and os.path.isfile(path) else []))
        try:
            return original(shell, fname, *args, **kwargs)
        finally:
            self._included.pop()
