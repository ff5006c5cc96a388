"""The numbers that a program prints, which stand in for its results when it has no optimizer."""

import re
import sys
from typing import Any

from samebits.adapters.host.lines import look_up
from samebits.recorder import sites, source, values
from samebits.recorder.core import Recorder

_WHAT = "printed results"
# Not inside a word or a path, where digits are more often a name.
_FRACTION = re.compile(r"(?<![\w./])\d+\.\d+(?:e[-+]?\d+)?(?![\w.])|\b(?:nan|inf)\b")
_LIST = re.compile(r"\[[^\[\]]*,[^\[\]]*\]")


class _Output:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def printed(self, text: str) -> None:
        recorder = self._recorder
        if recorder.steps.current > 0 or recorder.context.muted or not any(map(str.isalnum, text)):
            return
        frame = next(frame for frame in sites.stack() if "logging" not in frame.f_globals.get("__name__", ""))
        if sites.owners[frame.f_code.co_filename] is not sites.Owner.USER:
            return
        names, shows_time = source.shown_by(frame.f_code.co_filename, frame.f_lineno)
        shown = [] if shows_time else _FRACTION.findall(text) + _LIST.findall(text)
        named = [look_up(frame, name) for name in names]
        # Text is rounded, so scalars are taken in full. An array may hold more than was shown, and junk at that.
        exact = [value for value in named if values.array_kind(value) and not (shown and value.ndim)]
        exact += [value for value in named if type(value) is float and shows_time]
        if shown or exact:
            recorder.results.incidental(
                recorder.sites.here("print"), "the printed numbers", values.digest([shown, exact])
            )

    def at_end(self) -> None:
        """A program that showed nothing is known by the arrays that it leaves."""
        recorder = self._recorder
        main = sys.modules["__main__"]
        if recorder.results.any() or recorder.trace.role == "helper":
            return
        file = getattr(main.__loader__, "path", "")  # __file__ is gone by now
        if sites.owners[file] is sites.Owner.USER:
            site = recorder.sites.at("exit", (sites.describe(compile("", file, "exec"), 1),))
            for name, value in sorted(vars(main).items()):
                if values.array_kind(value):
                    recorder.results.incidental(site, name, values.digest(value))
        if not recorder.results.any() and recorder.generators.any_drew:
            recorder.gap("the program's results", "none was seen: no optimizer step, estimator or printed fraction")


def install(recorder: Recorder) -> None:
    output = _Output(recorder)
    recorder.on_finish.append(output.at_end)
    if sys.stdout:
        recorder.observe(sys.stdout, "write", _WHAT, lambda _, text: output.printed(text) if _is_print() else None)

    def logged(_: None, logger: object, record: Any) -> None:
        output.printed(record.getMessage())

    recorder.after_import("logging", _WHAT, lambda logging: recorder.observe(logging.Logger, "handle", _WHAT, logged))


def _is_print() -> bool:
    return sites.caller() is sites.Owner.USER
