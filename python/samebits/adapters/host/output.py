"""Records what a program prints on either stream, line by line, whoever writes it."""

import functools
import os
import re
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from samebits.adapters.host.saved import stored
from samebits.recorder import reach, sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.native import SiteRole, digest_text, extension
from samebits.recorder.sites import Owner, Site, owners

_WHAT = "printed results"
_LONGEST_LINE = 4096  # the rest goes into the trace as a digest
_MOST_VARIABLES = 256
_EXACT_LINES_PER_PLACE = 64
# Matches a decimal fraction, but not inside a word or a path, where digits are more often part of a name.
_FRACTION = re.compile(r"(?<![\w./])-?\d+\.(\d+)(?:e([-+]?\d+))?(?![\w.])")
_WHOLE_FRACTION = re.compile(r"(?<![\w./])-?\d+\.\d+(?:e[-+]?\d+)?(?![\w.])")  # the same without groups
_SET = re.compile(r"\{([^{}:]*,[^{}:]*)\}")
_PASS_TEXT_ON = (Owner.HIDDEN, Owner.STANDARD_LIBRARY, Owner.JUPYTER)
_STREAM_METHODS = ("write", "writelines")
_NAME = re.compile(r"\S*[/:]\S*\d\S*")
_DIAGNOSTICS = frozenset({"warnings", "_py_warnings", "traceback"})


def _printer() -> FrameType | None:
    """The frame that printed, skipping the standard library. None for warnings and tracebacks."""
    frame = sites.calling_frame()
    while frame and (owner := owners[frame.f_code.co_filename]) in _PASS_TEXT_ON:
        if frame.f_globals.get("__name__") in _DIAGNOSTICS:
            return None
        if owner is Owner.JUPYTER and frame.f_code.co_name not in _STREAM_METHODS:  # its own text, as of %time
            return None
        frame = frame.f_back
    return frame


def _exact_numbers(text: str, frame: FrameType) -> list[float]:
    """Text is rounded. A local or global of the printing code that rounds to a printed number gives all its digits."""
    rounded = [match for match in _FRACTION.finditer(text) if 3 <= len(match[0].lstrip("-0.").replace(".", "")) < 15]
    variables = frame.f_locals if rounded else {}
    if len(variables) > _MOST_VARIABLES + len(reach.shell_variables):  # IPython adds some for each cell
        return []
    named_globals = [frame.f_globals.get(name, 0) for name in frame.f_code.co_names] if rounded else []
    held = [float(value) for value in (*variables.values(), *named_globals) if issubclass(type(value), float)]
    exact = []
    for match in rounded:
        half_unit = 0.5 * 10.0 ** (int(match[2] or 0) - len(match[1]))
        exact += sorted({value for value in held if abs(value - float(match[0])) <= half_unit})[:1]
    return exact


def _is_users_object(value: object) -> bool:
    file = getattr(sys.modules.get(type(value).__module__), "__file__", None)
    return type(value).__module__ == "__main__" or (file is not None and owners[file] is Owner.USER)


class _Output:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._showed_fraction = False
        self._lines: dict[Site, int] = {}
        self._clock_readings = 1  # a duration takes two readings
        self.on_line = recorder.guarded(_WHAT, self._printed)
        self.end_of_program: Callable[[str], Site | None] = self._main_script  # given an op's name

    def follow(self, stream: Any) -> None:
        stream.reconfigure(write_through=True)  # so that text reaches the buffer while its line of code still runs
        stream.buffer.write = functools.partial(extension.LineSplitter(self.on_line).write, stream.buffer.write)

    def _printed(self, text: str) -> None:
        frame = _printer()
        if frame and (site := self._recorder.sites.here("print", frame)).in_program:
            self.add_line(site, text, frame, own=owners[frame.f_code.co_filename] is Owner.USER)

    def add_line(self, site: Site, text: str, frame: FrameType, own: bool) -> None:
        """`own` is false for a library's text."""
        recorder = self._recorder
        if not text or text.isspace():
            return
        if "{" in text:  # a set has no order to compare
            text = _SET.sub(lambda match: "{" + ", ".join(sorted(match[1].split(", "))) + "}", text)
        self._showed_fraction = self._showed_fraction or (own and bool(_WHOLE_FRACTION.search(text)))
        count = self._lines[site] = self._lines.get(site, 0) + 1
        exact = _exact_numbers(text, frame) if own and count <= _EXACT_LINES_PER_PLACE else []
        # A line that follows a reading of the clock may show a timing, so it stays out of the run's digest.
        if own and recorder.clock.own_readings <= self._clock_readings:
            recorder.results.add_to_digest(values.digest([self._without_names(text), exact]))
        self._clock_readings = max(1, recorder.clock.own_readings)
        if len(text) > _LONGEST_LINE:
            text = f"{text[:_LONGEST_LINE]} ... {digest_text(text[_LONGEST_LINE:])}"
        recorder.results.printed(site, text, exact, by_library=not own)

    @staticmethod
    def _without_names(text: str) -> object:
        """What to digest of a line: only its fractions if it has any, since other words may be a date, path or id."""
        return _WHOLE_FRACTION.findall(text) or _NAME.sub("", text)

    def _main_script(self, op: str) -> Site | None:
        file = getattr(sys.modules["__main__"].__loader__, "path", "")  # __file__ is gone by now
        in_program = owners[file] is Owner.USER
        return self._recorder.sites.at(op, (sites.frame_at(file, 1, "<module>"),)) if in_program else None

    def at_end(self) -> None:
        """Records the main module's variables as results, if the program printed no fraction and left nothing else."""
        recorder = self._recorder
        if recorder.results.has_state() or self._showed_fraction or recorder.trace.role == "helper":
            return
        if not (site := self.end_of_program("exit")):
            return
        site = site.with_role(SiteRole.EXIT)
        for name, value in sorted(vars(sys.modules["__main__"]).items()):
            if reach.is_the_shells(name, value):
                continue
            if values.array_kind(value) and not self._lines:
                recorder.results.incidental(site, name, values.digest(value))
            elif values.array_kind(value) or _is_users_object(value):
                # These may hold incidental state, so they are weak evidence, like a library's file.
                digest, subject = stored(value, recorder.results.names, set()), f"the variable '{name}' at the end"
                recorder.results.leftover(site, subject, digest)


@functools.cache
def output_of(recorder: Recorder) -> _Output:
    return _Output(recorder)


def install(recorder: Recorder) -> None:
    output = output_of(recorder)
    recorder.on_finish.append(output.at_end)
    for stream in (sys.stdout, sys.stderr):
        if stream:
            output.follow(stream)
    unbuffered = extension.LineSplitter(output.on_line)

    def wrote(count: int, descriptor: int, data: Any) -> None:
        if descriptor in (1, 2):
            unbuffered.add(bytes(data)[:count])

    recorder.observe(os, "write", _WHAT, wrote)
