"""Pins entropy: a generator that would take its seed from the system gets one derived with Philox.

Two runs of an unseeded program then agree, and any difference that remains has another cause. One run of the audit uses
another key, to show what depends on entropy.

The key is the run's pin seed. The counter names the process, the thread, the library and how many such seeds it has
asked for. So no two generators get the same seed, and each gets the same one in every run.
"""

import os
from collections.abc import Callable
from typing import Any

from samebits.recorder.ancestry import Ancestry
from samebits.recorder.clock import Clock
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.journal import Journal
from samebits.recorder.native import MASK, digest_text, philox
from samebits.recorder.settings import Pin


class Entropy:
    def __init__(self, journal: Journal, ancestry: Ancestry, clock: Clock) -> None:
        self._journal, self._ancestry, self._clock = journal, ancestry, clock
        self.pins = journal.settings.pin is not Pin.NONE
        self._global_pins: list[Callable[[], None]] = []
        ancestry.on_task.append(self.pin_globals_again)

    def seed(self, family: str, bits: int = 64) -> int:
        """The next pinned seed for a generator of this library. Call it only if `pins` is true."""
        return philox(self._journal.settings.pin_seed & MASK, digest_text(family), self._ancestry.next(family)) % (
            1 << bits
        )

    def replace(self, seed: object, family: str, bits: int) -> object:
        """The seed to use in place of one that the program gives."""
        if seed is None and self.pins:
            return self.seed(family, bits)
        # An audit pins the clock itself. `run --pin` must keep the real clock, or dated files would overwrite earlier
        # ones, so it replaces seeds from the clock instead.
        if self._journal.settings.pin is Pin.RUN and self._clock.explains(seed):
            return self.seed(family, bits)
        return seed

    def pin_argument(self, owner: Any, method: str, argument: str, family: str, bits: int) -> None:
        """Pins the seed that is a method's first argument. An observer that is added later sees the original seed."""

        def around(original: Function, instance: object, /, *args: Any, **kwargs: Any) -> Any:
            if args:
                return original(instance, self.replace(args[0], family, bits), *args[1:], **kwargs)
            return original(instance, **{**kwargs, argument: self.replace(kwargs.get(argument), family, bits)})

        if self.pins:
            wrap(owner, method, around)

    def pin_global(self, reseed: Callable[[], object], is_unseeded: Callable[[], bool]) -> None:
        """Pins a global generator that was seeded at import."""
        process = os.getpid()

        def again() -> None:
            if os.getpid() == process and is_unseeded():  # a forked worker keeps its copy, as it would without pinning
                reseed()

        if self.pins:
            reseed()
            self._global_pins.append(again)

    def pin_globals_again(self) -> None:
        """For the start of a pool's task or of a notebook, where the draws made so far vary from run to run."""
        for pin in self._global_pins:
            pin()
