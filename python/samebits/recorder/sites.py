"""Sites, which are places in the program, and the owner of each file: the user, a library, Python or the recorder."""

import functools
import itertools
import os
import sys
import threading
from collections.abc import Iterator
from enum import Enum
from types import CodeType, FrameType
from typing import NamedTuple

from samebits.recorder import cells
from samebits.recorder.native import SiteRole, digest_text, extension

_MOST_USER_FRAMES = 12
_RECORDER = os.path.abspath(os.path.join(__file__, "..", "..", ".."))
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_SCRIPTS = os.path.join(sys.prefix, "bin", "")
# Files are named from here. A kernel starts in its notebook's folder, and is told where its client started.
START_FOLDER = os.path.join(os.environ.get("SAMEBITS_START_FOLDER") or os.getcwd(), "")

# Parts of paths that mark a file as a library's, or as plumbing to hide. Adapters add to them before their library
# runs.
library_markers = ["/site-packages/", "/dist-packages/"]
hidden_markers = [os.path.join(_RECORDER, folder, "") for folder in ("samebits", "boot")]
jupyter_markers: list[str] = []

_KERNELS = ("ipykernel", "ipykernel_launcher")
# Modules whose job is to launch another program.
_LAUNCHERS = {
    "torch",
    "torchrun",
    "accelerate",
    "deepspeed",
    "horovod",
    "mpi4py",
    "joblib",
    "loky",
    "pytest",
    "coverage",
    *_KERNELS,
    *("jupyter", "jupyter-execute", "jupyter-nbconvert", "nbconvert", "papermill"),
    *("pip", "pip3"),  # which notebooks call before they begin
}
_STARTED = sys.orig_argv[-len(sys.argv)] if sys.orig_argv else ""
_STARTED_PACKAGE = _STARTED.removeprefix("-m").partition(".")[0] if sys.argv[0] == "-m" else ""
IS_KERNEL = _STARTED_PACKAGE in _KERNELS


def _program_markers() -> tuple[str, ...]:
    """File names that are the user's program although they look otherwise: code from -c, or a package run by -m."""
    if package := _STARTED_PACKAGE:
        return () if package in _LAUNCHERS else (f"-packages/{package}/", f"-packages/{package}.py")
    return ("<string>", "<stdin>") if sys.argv[0] in ("-c", "-", "") and "multiprocessing" not in _STARTED else ()


_PROGRAM_MARKERS = _program_markers()


class Owner(Enum):
    USER = 0
    LIBRARY = 1
    STANDARD_LIBRARY = 2
    HIDDEN = 3
    JUPYTER = 4  # what runs a notebook


class _Owners(dict[str, Owner]):
    def __missing__(self, file: str) -> Owner:
        if any(marker in file for marker in hidden_markers):
            owner = Owner.HIDDEN
        elif cells.is_cell(file) or any(marker in file for marker in _PROGRAM_MARKERS):
            owner = Owner.USER
        elif any(marker in file for marker in jupyter_markers):
            owner = Owner.JUPYTER
        elif any(marker in file for marker in library_markers) or file.startswith(_SCRIPTS):
            owner = Owner.LIBRARY
        elif file.startswith((_STANDARD_LIBRARY, "<frozen")):
            owner = Owner.STANDARD_LIBRARY
        else:
            # Generated code and Cython's sources name files that do not exist, so they count as a library's.
            owner = Owner.USER if os.path.isfile(file) or os.path.isfile(file + "c") else Owner.LIBRARY
        self[file] = owner
        return owner


owners = _Owners()
# For code that a library generated from the user's: maps its file and line to the original file, line and function.
source_maps: dict[str, dict[int, tuple[str, int, str]]] = {}
# *Drivers* are libraries that run the training loop. Their frame is kept, since `trainer.fit()` alone says little.
_DRIVERS = tuple(
    f"-packages/{name}/"
    for name in ("transformers", "lightning", "pytorch_lightning", "accelerate", "ignite", "fastai")
)
_GENERATED_BLOCKS = ("if_body", "else_body", "loop_body", "loop_test")


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    library: bool
    driver: bool = False
    cell: int = 0  # in a notebook: counts all its cells from 1

    def place(self) -> str:
        return f"{self.file}:cell {self.cell}:{self.line}" if self.cell else f"{self.file}:{self.line}"


# Returns the innermost frame that is not hidden, if there is one.
calling_frame = functools.partial(extension.first_frame, owners, Owner.HIDDEN)


def stack() -> Iterator[FrameType]:
    """The frames that are not hidden, innermost first."""
    frame = calling_frame()
    while frame:
        if owners[frame.f_code.co_filename] is not Owner.HIDDEN:
            yield frame
        frame = frame.f_back


def caller() -> Owner:
    """Whose code called the function that the recorder has wrapped."""
    frame = calling_frame()
    return owners[frame.f_code.co_filename] if frame else Owner.HIDDEN


def library_frames() -> list[FrameType]:
    """The frames between the user's code and the recorder, innermost first."""
    frames = []
    frame = calling_frame()
    while frame and (owner := owners[frame.f_code.co_filename]) is not Owner.USER:
        if owner is not Owner.HIDDEN:
            frames.append(frame)
        frame = frame.f_back
    return frames


def describe(code: CodeType, line: int | None) -> Frame:
    file, function = code.co_filename, code.co_name
    if lines := source_maps.get(file):
        file, line, function = lines[min(lines, key=lambda known: abs(known - (line or 0)))]
    return frame_at(file, line or 0, function)


def frame_at(file: str, line: int, function: str) -> Frame:
    if owners[file] is not Owner.USER:
        return Frame(file, line, function, library=True)
    file, cell = cells.place_of(file)
    return Frame(os.path.normpath(file).removeprefix(START_FOLDER), line, function, library=False, cell=cell)


def raised_at(error: BaseException) -> tuple[Frame, ...]:
    """The user's frames in the error's traceback, innermost first."""
    frames: list[Frame] = []
    traceback = error.__traceback__
    while traceback:
        code = traceback.tb_frame.f_code
        if owners[code.co_filename] is Owner.USER:
            frames.append(describe(code, traceback.tb_lineno))
        traceback = traceback.tb_next
    return tuple(reversed(frames))


class Site:
    __slots__ = ("forward_op", "frames", "id", "in_program", "key", "library", "line", "op", "role")

    def __init__(self, number: int, op: str, frames: tuple[Frame, ...], forward_op: str) -> None:
        self.id, self.op, self.frames, self.forward_op = number, op, frames, forward_op
        self.role = SiteRole.GENERAL
        self.library = ""  # the native library, if `op` is one of its functions
        user_frames = [frame for frame in frames if not frame.library]
        self.line = user_frames[0] if user_frames else None  # the user's innermost frame
        # The same in every run, even if the program runs from another folder.
        lines = [(os.path.basename(f.file), (f.cell, f.line) if f.cell else f.line) for f in user_frames]
        self.key = digest_text(repr((op, forward_op, lines)))
        # False for what a library does by itself: in its own threads, or while it is imported.
        self.in_program = bool(user_frames)

    def with_role(self, role: SiteRole) -> "Site":
        """Sets the role. Call it before the first event that names the site."""
        self.role = role
        return self


class Sites:
    def __init__(self) -> None:
        self.here = extension.SiteCache(lambda op: self.at(op, self.frames())).here
        self._by_frames: dict[tuple[str, tuple[Frame, ...], str], Site] = {}
        self._numbers = itertools.count(1)
        # The frames that started this process, used for stacks that hold none of the user's code.
        self.outer_frames: tuple[Frame, ...] = ()

    def at(self, op: str, frames: tuple[Frame, ...], forward_op: str = "") -> Site:
        site = self._by_frames.get((op, frames, forward_op))
        if site is None:
            site = self._by_frames.setdefault(
                (op, frames, forward_op), Site(next(self._numbers), op, frames, forward_op)
            )
        return site

    def frames(self) -> tuple[Frame, ...]:
        """The innermost frame, then that of a library that drives the training, then the user's frames."""
        frames: list[Frame] = []
        found_user = importing = in_block = False
        script = running_cell = None
        for frame in stack():
            code = frame.f_code
            if code.co_name == "<module>" and cells.is_cell(code.co_filename):
                if code.co_filename == running_cell:  # the line of a magic such as %%time, which runs the cell's body
                    continue
                running_cell = code.co_filename
            user = owners[code.co_filename] is Owner.USER
            found_user = found_user or user
            if code.co_filename.startswith(_SCRIPTS) and os.path.basename(code.co_filename) not in _LAUNCHERS:
                script = describe(code, frame.f_lineno)
            importing = importing or (not found_user and code.co_filename.startswith("<frozen importlib"))
            if not frames or (user and not importing and not in_block and len(frames) <= _MOST_USER_FRAMES):
                frames.append(describe(code, frame.f_lineno))
            if not found_user and not frames[-1].driver and any(marker in code.co_filename for marker in _DRIVERS):
                line = describe(code, frame.f_lineno)
                frames = [*(known for known in frames if known != line), line._replace(driver=True)]
            if user:  # AutoGraph turns blocks into functions, whose callers are not frames of the source
                in_block = code.co_filename in source_maps and code.co_name.startswith(_GENERATED_BLOCKS)
        if found_user or importing:
            return tuple(frames)
        if not self.outer_frames and script and threading.current_thread() is threading.main_thread():
            return (*frames, script._replace(library=False))  # an installed command is the whole program
        return (*frames, *self.outer_frames)
