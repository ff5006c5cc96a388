"""Reports suspect broadcasts for the adapters.

An op *crosses* the batch axis if it combines shapes like (N, 1) and (N,). An *erasure* is a product of per-example
weights and a loss that has already been reduced to a scalar.
"""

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
    """Whether the shapes are like (N, 1) and (N,). None stands for a size that is known only at run time."""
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


def weighting_site(recorder: Recorder) -> Site:
    """The site of the product, without library frames, so that it is the same whether Keras or the op reports it."""
    return recorder.sites.at("Mul", tuple(frame for frame in recorder.sites.frames() if not frame.library))


def record_erasure(recorder: Recorder, site: Site, loss: Site, weights: Sequence[int], **fields: bool) -> None:
    """Reports per-example values of the shape `weights` that multiply a scalar. A size of -1 is unknown."""
    operands = [{"trainable": True, "batch_reduced": True}, {"shape": weights, "batch_axis": 0, "per_step": True}]
    recorder.trace.emit("broadcast", site=site, operands=operands, result=weights, loss=loss, **fields)
