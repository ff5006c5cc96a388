"""Perturbs draws in a replay, which shows whether those draws affect a result.

The runner lists the handles of the draws. Each is first made as usual, so that its generator advances and all later
draws stay the same. It is then made again from another seed, and the program gets those values, which are valid ones
for the same call.

Ranks may make the same draw and each use a different part of it. To test that, a replay perturbs only the first row.
"""

import array
from collections.abc import Callable
from typing import Any, TypeVar

from samebits.recorder import values
from samebits.recorder.native import combine
from samebits.recorder.settings import Settings

T = TypeVar("T")

_ATTEMPTS = 12  # a small discrete draw may come out the same several times


class Perturbation:
    def __init__(self, settings: Settings) -> None:
        words = array.array("Q")
        if settings.perturb:
            with open(settings.perturb, "rb") as file:
                words.frombytes(file.read())
        self.handles = frozenset(words)
        self._variant = settings.perturb_variant
        self.first_row_only = settings.perturb_first_row

    def other_values(self, handle: int, drawn: object, draw_from: Callable[[int], T], shown: Callable[[T], Any]) -> T:
        """Draws from other seeds until the values differ from `drawn`. `shown` picks the values out of a result."""
        usual = values.digest(drawn)
        # When only the first row changes, the seed ignores the handle, so that ranks which share a draw still agree.
        name = 0 if self.first_row_only else handle
        for attempt in range(_ATTEMPTS):
            result = draw_from(combine(name, self._variant, attempt) % 2**32)
            if values.digest(shown(result)) != usual:
                break
        return result

    def keep_rest(self, other: Any, usual: Any) -> None:
        """If only the first row is to change, copies the other rows from `usual` into `other`."""
        if self.first_row_only and (isinstance(other, list) or getattr(other, "ndim", 0) > 0):
            other[1:] = usual[1:]
