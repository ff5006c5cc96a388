"""The numbers that a program prints, which stand in for its results when it has no optimizer."""

import functools
import re
import sys
from typing import Any

from samebits.adapters.host.lines import look_up
from samebits.recorder import flow, sites, source, values
from samebits.recorder.core import Recorder
from samebits.recorder.sites import Site

_WHAT = "printed results"
_FRAMEWORKS = frozenset({"torch", "tensorflow", "jax"})
# Not inside a word or a path, where digits are more often a name.
_FRACTION = re.compile(r"(?<![\w./])\d+\.\d+(?:e[-+]?\d+)?(?![\w.])|\b(?:nan|inf)\b")
_LIST = re.compile(r"\[[^\[\]]*,[^\[\]]*\]")


def _user_frames(site: Site) -> list[sites.Frame]:
    return [frame for frame in site.frames if not frame.library]


@functools.cache
def _reaches(draw: Site, shown: Site) -> bool:
    return flow.may_reach(_user_frames(draw), _user_frames(shown))


class _Output:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def printed(self, text: str) -> None:
        recorder = self._recorder
        trained, unseeded = recorder.steps.current > 0, recorder.generators.unseeded_sites
        if (trained and not unseeded) or recorder.context.muted or not any(map(str.isalnum, text)):
            return
        frame = next(frame for frame in sites.stack() if "logging" not in frame.f_globals.get("__name__", ""))
        if sites.owners[frame.f_code.co_filename] is not sites.Owner.USER:
            return
        names, shows_time = source.shown_by(frame.f_code.co_filename, frame.f_lineno)
        shown = [] if shows_time else _FRACTION.findall(text) + _LIST.findall(text)
        named = [look_up(frame, name) for name in names]
        # Text is rounded, so scalars are taken in full. An array may hold more than was shown, and junk at that.
        exact = [value for value in named if values.array_kind(value) and not (shown and value.ndim)]
        exact += [value for value in named if type(value) is float]
        if not shown and not exact:
            return
        site, digest = recorder.sites.here("print"), values.digest([shown, exact])
        if trained:
            # An evaluation on unseeded draws changes no weight, but it changes what the program reports.
            if not shows_time and any(_reaches(draw, site) for draw in list(unseeded)):
                recorder.results.output(site, "the printed result", digest)
        elif self._may_be_a_measurement():
            recorder.results.incidental(site, "the printed result", digest)
        else:
            recorder.results.output(site, "the printed result", digest)

    def _may_be_a_measurement(self) -> bool:
        """With a framework it may also be mere talk before the training, whose results are the weights."""
        files = [file for file, owner in list(sites.owners.items()) if owner is sites.Owner.USER]
        return not _FRAMEWORKS.isdisjoint(self._recorder.details) or any(map(source.may_measure, files))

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
