"""Elementwise ops that set the leading axis of one operand against that of the other, as in (N, 1) with (N,)."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from samebits.recorder.core import Recorder
from samebits.recorder.sites import Site


class Operand(NamedTuple):
    shape: tuple[int, ...]
    trainable: bool
    axis_inserted: bool


def may_cross(left: Sequence[int | None], right: Sequence[int | None]) -> bool:
    """None is a size that only the run will tell."""
    short, long = sorted((left, right), key=len)
    if not short or len(short) == len(long) or long[-len(short)] != 1 or 1 in (short[0], long[0]):
        return False
    return short[0] == long[0] or None in (short[0], long[0])


def result_shape(left: Sequence[int], right: Sequence[int]) -> list[int]:
    return [max(sizes) for sizes in itertools.zip_longest(reversed(left), reversed(right), fillvalue=1)][::-1]


def record(recorder: Recorder, site: Site, loss: Site, operands: Sequence[Operand], same_source: bool) -> None:
    left, right = (operand.shape for operand in operands)
    if may_cross(left, right):
        recorder.trace.emit(
            "broadcast",
            site=site,
            operands=[{**operand._asdict(), "batch_axis": 0} for operand in operands],
            result=result_shape(left, right),
            loss=loss,
            same_source=same_source,
        )
