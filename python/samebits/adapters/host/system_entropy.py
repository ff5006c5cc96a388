"""Entropy that the user's own code takes straight from the system: os.urandom, SystemRandom and `secrets`."""

import _random
import functools
import os
import random
import sys
from typing import Any

from samebits.recorder import sites
from samebits.recorder.core import Recorder
from samebits.recorder.generators import Generator
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import Address, Purpose
from samebits.recorder.settings import Pin

_WHAT = "entropy from the system"


def _bytes(source: _random.Random, size: int) -> bytes:
    return _random.Random.getrandbits(source, 8 * size).to_bytes(size, "little")


def _asked_by_the_user() -> bool:
    callers = (frame for frame in sites.stack() if frame.f_globals.get("__name__") not in ("random", "secrets"))
    return any(sites.owners[frame.f_code.co_filename] is sites.Owner.USER for frame in [*callers][:1])


def install(recorder: Recorder) -> None:
    generators, entropy = recorder.generators, recorder.entropy
    by_owner = {owner: Generator("system", owner, generators.unseeded) for owner in ("os.urandom", "a SystemRandom")}

    def take(owner: str, op: str, real: Function, imitate: Function) -> Any:
        """Calls `real`, and pins or perturbs its value. `imitate` makes such a value from a seeded generator."""
        result = real()
        if recorder.context.muted or not _asked_by_the_user():
            return result
        with recorder.guard(_WHAT):
            if entropy.pins:
                result = imitate(_random.Random(entropy.seed("system")))
            handle = generators.host_draw(by_owner[owner], op, Address(sequential=True), result, Purpose.GENERAL)
            if handle in generators.perturbation.handles:
                return generators.perturbation.other_values(
                    handle, result, lambda seed: imitate(_random.Random(seed)), lambda drawn: drawn
                )
        return result

    def urandom(original: Function, size: int) -> Any:
        return take("os.urandom", "urandom", lambda: original(size), lambda source: _bytes(source, size))

    def method(name: str, imitate: Function, original: Function, instance: object, /, *args: Any) -> Any:
        secret = instance is getattr(sys.modules.get("secrets"), "_sysrand", None)
        # Left alone: tokens, which are names, and NumPy's request for 128 bits, which comes from compiled code and so
        # looks like the user's. `run --pin` leaves all of `secrets` alone.
        if secret and (name == "randbytes" or args == (128,) or recorder.settings.pin is Pin.RUN):
            return original(instance, *args)
        return take("a SystemRandom", name, lambda: original(instance, *args), lambda source: imitate(source, *args))

    wrap(os, "urandom", urandom)
    imitations: dict[str, Function] = {
        "random": _random.Random.random,
        "getrandbits": _random.Random.getrandbits,
        "randbytes": _bytes,
    }
    for name, imitate in imitations.items():
        wrap(random.SystemRandom, name, functools.partial(method, name, imitate))
