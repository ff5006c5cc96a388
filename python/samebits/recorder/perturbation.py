"""Perturbs draws for a replay: each is made as usual, so that its stream advances, and gives other valid values."""

import array
from collections.abc import Callable
from typing import Any, TypeVar

from samebits.recorder import values
from samebits.recorder.native import combine
from samebits.recorder.settings import Settings

T = TypeVar("T")

_ATTEMPTS = 12  # a coin may fall the same way several times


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
        """Draws from other seeds until `shown` of the result differs from `drawn`."""
        usual = values.digest(drawn)
        # Two ranks get the same other row, so that a coin which both use falls alike on both.
        name = 0 if self.first_row_only else handle
        for attempt in range(_ATTEMPTS):
            result = draw_from(combine(name, self._variant, attempt) % 2**32)
            if values.digest(shown(result)) != usual:
                break
        return result

    def keep_rest(self, other: Any, usual: Any) -> None:
        """Where only a part is to change, puts the usual values back into the rest of `other`."""
        if self.first_row_only and (isinstance(other, list) or getattr(other, "ndim", 0) > 0):
            other[1:] = usual[1:]
