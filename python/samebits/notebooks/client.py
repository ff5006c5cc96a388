"""Runs a notebook's cells on its kernel: `client.py NOTEBOOK TRACE_DIR named-kernel|this-python`.

src/runner/notebook_run.cpp starts this script without the recorder, so it imports nothing of samebits. It needs only
jupyter_client, which comes with ipykernel. The kernel is recorded, and is the main process of the run.
"""

import asyncio
import json
import os
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_SECONDS_TO_START = 300
_SECONDS_BETWEEN_CHECKS = 0.1
_OTHER_PYTHON = "--python PATH runs the notebook on an interpreter that has ipykernel"


class Refusal(Exception):
    """Why the notebook cannot be run at all."""


class Cell(NamedTuple):
    number: int  # among all cells, from 1
    source: str
    may_raise: bool


class Notebook(NamedTuple):
    path: str
    kernel: str
    cells: list[Cell]  # those to run


def _member(holder: object, *names: str) -> Any:
    for name in names:
        holder = holder.get(name) if isinstance(holder, dict) else None
    return holder


def _code_cells(path: str, stored: list[object]) -> list[Cell]:
    cells = []
    for number, cell in enumerate(stored, 1):
        kind, source, tags = _member(cell, "cell_type"), _member(cell, "source"), _member(cell, "metadata", "tags")
        parts = source if isinstance(source, list) else [source]
        if not isinstance(kind, str) or not all(isinstance(part, str) for part in parts):
            raise Refusal(f"{path}:cell {number}: a cell needs a 'cell_type' and a 'source' of text")
        tags = tags if isinstance(tags, list) else []
        if kind == "code" and "".join(parts).strip() and "skip-execution" not in tags:
            cells.append(Cell(number, "".join(parts), "raises-exception" in tags))
    return cells


def _require_python(path: str, language: object) -> None:
    if language and not str(language).lower().startswith(("python", "ipython")):
        raise Refusal(f"{path}: its kernel is for {language}, and only Python can be recorded")


def read_notebook(path: str) -> Notebook:
    try:
        stored = json.loads(Path(path).read_bytes())
    except json.JSONDecodeError as error:
        raise Refusal(f"{path}:{error.lineno}: not a notebook, since it is not JSON: {error.msg}") from error
    except (OSError, ValueError, RecursionError) as error:
        raise Refusal(f"{path}: cannot be read as a notebook: {error}") from error
    if _member(stored, "nbformat") in (1, 2, 3):
        raise Refusal(f"{path}: nbformat {stored['nbformat']} is too old; `jupyter nbconvert --to notebook` updates it")
    if not isinstance(_member(stored, "cells"), list):
        raise Refusal(f"{path}: not a notebook, since it has no list of 'cells'")
    kernel = _member(stored, "metadata", "kernelspec")
    _require_python(path, _member(kernel, "language") or _member(stored, "metadata", "language_info", "name"))
    return Notebook(path, str(_member(kernel, "name") or "python3"), _code_cells(path, stored["cells"]))


def _hand_over_to_kernels_python(notebook: Notebook) -> None:
    """This Python has no Jupyter to find the kernel with, but the kernel's own Python has. Returns if there is none."""
    home = os.path.join(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"), "jupyter")
    folders = [*os.environ.get("JUPYTER_PATH", "").split(os.pathsep), os.environ.get("JUPYTER_DATA_DIR") or home]
    for folder in filter(None, [*folders, "/usr/local/share/jupyter", "/usr/share/jupyter"]):
        try:
            python = json.loads(Path(folder, "kernels", notebook.kernel.lower(), "kernel.json").read_bytes())["argv"][0]
            if os.path.basename(python).startswith("python"):
                os.execv(python, [python, *sys.argv[:-1], "handed-over"])
        except (OSError, ValueError, LookupError, TypeError):
            continue


def _kernel_manager(notebook: Notebook, choice: str) -> Any:
    try:
        from jupyter_client.kernelspec import KernelSpecManager, NoSuchKernel
        from jupyter_client.manager import AsyncKernelManager
    except ImportError as error:
        if choice == "named-kernel":
            _hand_over_to_kernels_python(notebook)
        raise Refusal(
            f"{notebook.path}: {sys.executable} has no Jupyter ({error}); install ipykernel there, or {_OTHER_PYTHON}"
        ) from error
    if choice == "this-python":  # without folders to search, Jupyter offers only the ipykernel that it can import
        specs, name = KernelSpecManager(kernel_dirs=[]), "python3"
    else:
        specs, name = KernelSpecManager(), notebook.kernel
    try:
        _require_python(notebook.path, specs.get_kernel_spec(name).language)
    except NoSuchKernel as error:
        if choice == "this-python":
            raise Refusal(f"{notebook.path}: {sys.executable} has no ipykernel; install it there") from error
        known = ", ".join(sorted(specs.find_kernel_specs())) or "none"
        raise Refusal(
            f"{notebook.path}: its kernel '{name}' is not installed (installed: {known}); {_OTHER_PYTHON}"
        ) from error
    except ValueError as error:
        raise Refusal(f"{notebook.path}: the kernel.json of its kernel '{name}' is malformed: {error}") from error
    manager = AsyncKernelManager(kernel_name=name, kernel_spec_manager=specs)
    manager.transport_encryption = "auto"  # kernels that can encrypt warn if they are not asked to
    return manager


def _show(message: dict[str, Any]) -> None:
    kind, content = message["msg_type"], message["content"]
    if kind == "stream":
        print(content["text"], end="", file=sys.stderr if content["name"] == "stderr" else sys.stdout)
    elif kind in ("execute_result", "display_data") and "text/plain" in content["data"]:
        print(content["data"]["text/plain"])
    elif kind == "error":
        print(_COLOURS.sub("", "\n".join(content["traceback"])), file=sys.stderr)


async def _reply_to(cell: Cell, manager: Any, client: Any) -> dict[str, Any] | None:
    """None if the kernel's process ended."""
    running = asyncio.ensure_future(
        client.execute_interactive(cell.source, allow_stdin=False, stop_on_error=not cell.may_raise, output_hook=_show)
    )
    while await manager.is_alive():
        if (await asyncio.wait([running], timeout=_SECONDS_BETWEEN_CHECKS))[0]:
            return dict(running.result()["content"])
    running.cancel()
    return None


async def _run_cells(notebook: Notebook, manager: Any, client: Any) -> int:
    for cell in notebook.cells:
        # adapters/jupyter/kernel.py reads this from the request.
        client.session.metadata = {"samebits": {"notebook": os.path.abspath(notebook.path), "cell": cell.number}}
        reply = await _reply_to(cell, manager, client)
        if reply is None:
            status: int = await manager.provisioner.poll()  # 0 after --max-steps
            if status:
                how = f"by signal {-status}" if status < 0 else f"with status {status}"
                print(f"{notebook.path}:cell {cell.number}: the kernel ended {how}", file=sys.stderr)
            return 128 - status if status < 0 else status
        if reply["status"] != "ok" and not cell.may_raise:
            return 0 if reply.get("ename") == "SystemExit" and reply.get("evalue") in ("", "0", "None") else 1
        if any(payload.get("source") == "ask_exit" for payload in reply.get("payload", ())):
            return 0
    client.session.metadata = {"samebits": {"end": True}}
    await _reply_to(Cell(0, "pass", may_raise=True), manager, client)
    return 0


async def run(notebook: Notebook, trace_dir: str, choice: str) -> int:
    manager = _kernel_manager(notebook, choice)
    client = None
    try:
        try:
            await manager.start_kernel(
                cwd=os.path.dirname(os.path.abspath(notebook.path)),
                env={**os.environ, "SAMEBITS_TRACE_DIR": trace_dir, "SAMEBITS_START_FOLDER": os.getcwd()},
                extra_arguments=["--HistoryManager.hist_file=:memory:"] if manager.ipykernel else [],
            )
            client = manager.client()
            client.start_channels()
            await client.wait_for_ready(timeout=_SECONDS_TO_START)
        except (OSError, RuntimeError) as error:
            why = f"its kernel '{manager.kernel_name}' did not start: {error}"
            raise Refusal(f"{notebook.path}: {why}; {_OTHER_PYTHON}") from error
        return await _run_cells(notebook, manager, client)
    finally:
        if client:
            client.stop_channels()
        if await manager.is_alive():
            await manager.shutdown_kernel()
        await manager.cleanup_resources()


def main(path: str, trace_dir: str, choice: str) -> int:
    try:
        return asyncio.run(run(read_notebook(path), trace_dir, choice))
    except Refusal as refusal:
        Path(trace_dir, "notebook.refused").write_bytes(os.fsencode(str(refusal)))
        return 2


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
