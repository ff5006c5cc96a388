"""nbclient, which runs notebooks for nbconvert, papermill and `jupyter execute`.

It holds a notebook without its path, and its caller may have added or removed cells. So the cells that it runs are
matched with those of the notebook files that the process has read.
"""

import builtins
import contextlib
import difflib
import functools
import io
import math
import os
from typing import Any

import nbclient
import nbformat
from nbclient.util import ensure_async, run_sync

from samebits.adapters.jupyter import set_machinery_apart
from samebits.adapters.jupyter.stored import StoredCell, code_cells
from samebits.recorder import sites
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function
from samebits.recorder.native import Outcome, SiteRole

_WHAT = "the cells of notebooks"


def _numbers_in_file(running: list[Any], stored: list[StoredCell]) -> dict[int, int]:
    """By the index of each running cell that the file has."""
    ids = {cell.id for cell in stored}  # nbformat makes up the ids that a file lacks
    code = [(index, cell) for index, cell in enumerate(running) if cell.cell_type == "code"]
    keys = [(cell.get("id") if cell.get("id") in ids else None, cell.source) for _, cell in code]
    matcher = difflib.SequenceMatcher(None, keys, [(cell.id, cell.source) for cell in stored], autojunk=False)
    return {
        code[ours + offset][0]: stored[theirs + offset].number
        for ours, theirs, size in matcher.get_matching_blocks()
        for offset in range(size)
    }


def _tell_kernel(client: Any, facts: dict[str, object]) -> None:
    """The session puts its metadata into every request."""
    client.kc.session.metadata = {**client.kc.session.metadata, "samebits": facts}


class _Clients:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._read: dict[str, list[StoredCell]] = {}  # by path, the latest last

    def opened(self, _: object, file: object, mode: str = "r", *args: Any, **kwargs: Any) -> None:
        if not isinstance(file, str | os.PathLike):
            return
        path = os.path.abspath(file)
        if "r" not in mode:
            if any(sites.owners[frame.f_code.co_filename] is sites.Owner.JUPYTER for frame in sites.library_frames()):
                self._exclude(path)
        elif path.endswith(".ipynb") and not self._recorder.context.muted:
            self._remember(path)

    def wrote_notebook(self, _: None, nb: object, fp: object, *args: Any, **kwargs: Any) -> None:
        if isinstance(name := getattr(fp, "name", None), str):
            self._exclude(os.path.abspath(name))

    def _exclude(self, path: str) -> None:
        """An executed notebook, in any format, has time stamps and random ids. Its outputs are the kernel's results."""
        site = self._recorder.sites.at("write notebook", ()).with_role(SiteRole.NOTEBOOK_COPY)
        self._recorder.trace.emit("file", site=site, path=path, written=True)

    def _remember(self, path: str) -> None:
        """Now, since papermill may write its output over the file before the first cell runs."""
        self._read.pop(path, None)
        self._recorder.context.muted += 1
        try:
            with contextlib.suppress(ValueError, LookupError, TypeError):  # which its reader reports
                self._read[path] = code_cells(path)
        finally:
            self._recorder.context.muted -= 1

    def _place(self, cells: list[Any], index: int) -> dict[str, object]:
        matches = {path: _numbers_in_file(cells, stored) for path, stored in reversed(self._read.items())}
        path = max(matches, key=lambda path: len(matches[path]), default="")
        if index in matches.get(path, ()):
            return {"notebook": path, "cell": matches[path][index]}
        return {"cell": index + 1}

    async def run_cell(self, original: Function, client: Any, cell: Any, cell_index: int, *args: Any, **kw: Any) -> Any:
        with self._recorder.guard(_WHAT):
            _tell_kernel(client, self._place(client.nb.cells, cell_index))
        client._samebits_idle = False
        try:
            executed = await original(client, cell, cell_index, *args, **kw)
        except nbclient.exceptions.DeadKernelError:
            self._stop_with_kernel(client.km)
            raise
        client._samebits_idle = True
        return executed

    async def shut_down(self, original: Function, client: Any) -> None:
        if vars(client).pop("_samebits_idle", False) and await ensure_async(client.km.is_alive()):
            with self._recorder.guard(_WHAT), contextlib.suppress(nbclient.exceptions.DeadKernelError):
                _tell_kernel(client, {"end": True})
                await client.async_wait_for_reply(await ensure_async(client.kc.execute("pass", store_history=False)))
        await original(client)

    def _stop_with_kernel(self, manager: Any) -> None:
        """--max-steps ends the whole program, and the client would report the kernel's end as a failure."""
        settings = self._recorder.settings
        with self._recorder.guard(_WHAT):
            may_stop = settings.max_steps is not None or math.isfinite(settings.time_budget)
            if may_stop and manager.provisioner.process.returncode == 0:
                manager.cleanup_connection_file()
                self._recorder.finish(Outcome.COMPLETED)
                os._exit(0)


def _wrap_both(awaited: str, blocking: str, around: Function) -> None:
    """nbclient made the blocking method from the other one, and would not see a change of that."""
    original = getattr(nbclient.NotebookClient, awaited)

    @functools.wraps(original)
    async def method(*args: Any, **kwargs: Any) -> Any:
        return await around(original, *args, **kwargs)

    setattr(nbclient.NotebookClient, awaited, method)
    setattr(nbclient.NotebookClient, blocking, run_sync(method))


def install(recorder: Recorder) -> None:
    set_machinery_apart()
    os.environ["SAMEBITS_START_FOLDER"] = sites.START_FOLDER
    clients = _Clients(recorder)
    recorder.observe(io, "open", _WHAT, clients.opened)
    builtins.open = io.open
    recorder.observe(nbformat, "write", _WHAT, clients.wrote_notebook)
    _wrap_both("async_execute_cell", "execute_cell", clients.run_cell)
    _wrap_both("_async_cleanup_kernel", "_cleanup_kernel", clients.shut_down)
