"""Records in the trace each op that reproducible numerics do not cover."""

import contextlib
import os

from samebits.numerics import promise
from samebits.recorder.core import Recorder
from samebits.recorder.native import GapKind


def install(recorder: Recorder) -> None:
    def record(what: str, why: str) -> None:
        if recorder.context.probing:  # the op is not the program's own
            return
        line = recorder.sites.here(what).line
        place = line.place() if line else promise.users_line()
        recorder.gap(f"the same bits from {what} at {place}", why, GapKind.UNCOVERED)
        with contextlib.suppress(OSError):  # bypasses sys.stderr, where it would count as the program's output
            os.write(2, os.fsencode(promise.message(place, what, why) + "\n"))

    promise.report = record
