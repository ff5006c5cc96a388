"""Seeds and draws of the standard library's `random`."""

import _random
import functools
import os
import random
from collections.abc import Callable
from typing import Any

from samebits.recorder import sites
from samebits.recorder.core import Recorder
from samebits.recorder.generators import RESTORED, Generator, sequential
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import GeneratorKind, Purpose, SeedSource, digest_memory
from samebits.recorder.settings import Level

_WHAT = "draws of the random module"
_NOT_DRAWS = ("seed", "getstate", "setstate")
_STATE_SIZE = _random.Random.__basicsize__ - object.__basicsize__
_PROGRAM = (sites.Owner.USER, sites.Owner.LIBRARY)
_GLOBAL: random.Random = random._inst


def _state_reader(instance: random.Random) -> Callable[[], int]:
    """Digests the instance's memory in place. The base class's part of it is exactly the generator's state."""
    return functools.partial(digest_memory, id(instance) + object.__basicsize__, _STATE_SIZE)


def _state(instance: random.Random) -> int:
    return _state_reader(instance)()


class _Random:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._generators = recorder, recorder.generators
        owner = "the random module's global generator"
        self._global = Generator("random", owner, self._generators.unseeded, kind=GeneratorKind.GLOBAL)
        self._by_id = {id(_GLOBAL): self._global}

    def install(self) -> None:
        recorder = self._recorder
        methods = [name for name in random.__all__ if getattr(getattr(random, name), "__self__", None) is _GLOBAL]
        wrap(random.Random, "seed", self._seed)
        self._pin()
        # The module reseeds itself in a forked child through the unwrapped method, so our hook does not see that.
        recorder.on_fork.append(lambda: self._generators.seeded(self._global, self._generators.unseeded))
        os.register_at_fork(after_in_child=self._pin)
        if recorder.settings.level >= Level.DRAWS:
            for name in methods:
                if name not in _NOT_DRAWS:
                    wrap(random.Random, name, functools.partial(self._draw, name))
            wrap(random.Random, "__init__", self._construct)
            recorder.observe(random.Random, "getstate", _WHAT, self._saved)
            recorder.observe(random.Random, "setstate", _WHAT, self._restored)
            self._generators.global_states[self._global] = lambda: _state(_GLOBAL)
        for name in methods:
            setattr(random, name, getattr(_GLOBAL, name))

    def _pin(self) -> None:
        entropy = self._recorder.entropy
        entropy.pin_global(
            lambda: _random.Random.seed(_GLOBAL, entropy.seed("random")),
            lambda: self._global.origin.source is SeedSource.ENTROPY,
        )

    def _seed(self, original: Function, instance: random.Random, a: Any = None, version: int = 2) -> None:
        # The standard library seeds generators of its own, for temporary names. They keep their entropy.
        callers = (frame for frame in sites.stack() if frame.f_globals is not vars(random))
        caller = next((sites.owners[frame.f_code.co_filename] for frame in callers), sites.Owner.HIDDEN)
        if caller is sites.Owner.STANDARD_LIBRARY and a is None and instance is not _GLOBAL:
            self._by_id[id(instance)] = Generator("random", "a random.Random", RESTORED)  # as when it is unpickled
            return original(instance, a, version)  # type: ignore[no-any-return]
        original(instance, self._recorder.entropy.replace(a, "random", 64), version)
        with self._recorder.guard(_WHAT):
            self._generators.seeded(self._generator(instance), self._generators.origin(a, pinned=True))
        return None

    def _generator(self, instance: random.Random) -> Generator:
        if id(instance) not in self._by_id:
            self._by_id[id(instance)] = Generator("random", "a random.Random", RESTORED)
        return self._by_id[id(instance)]

    def _construct(self, original: Function, instance: random.Random, /, *args: Any, **kwargs: Any) -> None:
        self._by_id.pop(id(instance), None)
        original(instance, *args, **kwargs)

    def _saved(self, _: object, instance: random.Random) -> None:
        self._generators.saved(self._generator(instance), _state(instance))

    def _restored(self, _: None, instance: random.Random, state: object) -> None:
        self._generators.restored(self._generator(instance), _state(instance))

    def _draw(self, name: str, original: Function, instance: random.Random, /, *args: Any, **kwargs: Any) -> Any:
        # The standard library's own draws, such as those for temporary names, are not the program's.
        elsewhere = isinstance(instance, random.SystemRandom) or self._recorder.context.muted
        if elsewhere or sites.caller() not in _PROGRAM:
            return original(instance, *args, **kwargs)
        generator, in_place = self._generator(instance), name == "shuffle" and bool(args)

        def record(result: object, before: int, after: int) -> int:
            purpose = Purpose.ORDER if name in ("shuffle", "sample") else Purpose.GENERAL
            drawn = args[0] if in_place else result
            return self._generators.host_draw(generator, name, sequential(before, after), drawn, purpose)

        def perturb(result: Any, handle: int) -> Any:
            perturbation, usual = self._generators.perturbation, args[0] if in_place else result
            other = perturbation.other_values(
                handle,
                usual,
                lambda seed: original(random.Random(seed), *args, **kwargs),
                lambda drawn: args[0] if in_place else drawn,
            )
            if name == "choices":
                perturbation.keep_rest(other, usual)
            return other

        call = functools.partial(original, instance, *args, **kwargs)
        return self._generators.observe(generator, call, _state_reader(instance), record, perturb)


def install(recorder: Recorder) -> None:
    _Random(recorder).install()
