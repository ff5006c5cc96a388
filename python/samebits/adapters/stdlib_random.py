"""Seeds and draws of the standard library's `random`."""

import _random
import functools
import random
from typing import Any

from samebits.recorder import sites
from samebits.recorder.core import Recorder
from samebits.recorder.generators import RESTORED, Generator, Origin, sequential
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import MASK, Address, GeneratorKind, Purpose

_WHAT = "draws of the random module"
_NOT_DRAWS = ("seed", "getstate", "setstate")
_GLOBAL: random.Random = random._inst


def _state(instance: random.Random) -> int:
    return hash(_random.Random.getstate(instance)) & MASK  # hashes of numbers do not depend on the hash seed


def _is_the_programs(name: str, system: bool) -> bool:
    """The standard library draws names for temporary files, libraries draw secrets, and NumPy its entropy."""
    caller = sites.caller()
    if system:
        return caller is sites.Owner.USER and name != "getrandbits"
    return caller in (sites.Owner.USER, sites.Owner.LIBRARY)


class _Random:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._generators = recorder, recorder.generators
        self._global = Generator("random", "the random module's global generator", Origin(), kind=GeneratorKind.GLOBAL)
        self._by_id = {id(_GLOBAL): self._global}
        self._system = Generator("random", "a SystemRandom", Origin())

    def install(self) -> None:
        recorder = self._recorder
        methods = [name for name in random.__all__ if getattr(getattr(random, name), "__self__", None) is _GLOBAL]
        for name in methods:
            if name not in _NOT_DRAWS:
                wrap(random.Random, name, functools.partial(self._draw, name))
                if name in vars(random.SystemRandom):
                    wrap(random.SystemRandom, name, functools.partial(self._draw, name))
        wrap(random.Random, "__init__", self._construct)
        recorder.observe(random.Random, "seed", _WHAT, self._seeded)
        recorder.observe(random.Random, "getstate", _WHAT, self._saved)
        recorder.observe(random.Random, "setstate", _WHAT, self._restored)
        for name in methods:
            setattr(random, name, getattr(_GLOBAL, name))
        self._generators.global_states[self._global] = lambda: _state(_GLOBAL)
        # The module reseeds itself in a forked child, with the method that it had before it was wrapped.
        recorder.on_fork.append(lambda: self._generators.seeded(self._global, Origin()))

    def _generator(self, instance: random.Random) -> Generator:
        if id(instance) not in self._by_id:
            self._by_id[id(instance)] = Generator("random", "a random.Random", RESTORED)
        return self._by_id[id(instance)]

    def _construct(self, original: Function, instance: random.Random, /, *args: Any, **kwargs: Any) -> None:
        self._by_id.pop(id(instance), None)
        original(instance, *args, **kwargs)

    def _seeded(self, _: None, instance: random.Random, a: object = None, version: int = 2) -> None:
        self._generators.seeded(self._generator(instance), self._generators.origin(a))

    def _saved(self, _: object, instance: random.Random) -> None:
        self._generators.saved(self._generator(instance), _state(instance))

    def _restored(self, _: None, instance: random.Random, state: object) -> None:
        self._generators.restored(self._generator(instance), _state(instance))

    def _draw(self, name: str, original: Function, instance: random.Random, /, *args: Any, **kwargs: Any) -> Any:
        if self._recorder.context.muted:
            return original(instance, *args, **kwargs)
        system = isinstance(instance, random.SystemRandom)
        if not _is_the_programs(name, system):
            return original(instance, *args, **kwargs)
        generator = self._system if system else self._generator(instance)

        def record(result: object, before: int, after: int) -> None:
            drawn = args[0] if name == "shuffle" and args else result
            purpose = Purpose.ORDER if name in ("shuffle", "sample") else Purpose.GENERAL
            self._generators.host_draw(
                generator, name, Address() if system else sequential(before, after), drawn, purpose
            )

        call = functools.partial(original, instance, *args, **kwargs)
        return self._generators.observe(generator, call, lambda: _state(instance), record)


def install(recorder: Recorder) -> None:
    _Random(recorder).install()
