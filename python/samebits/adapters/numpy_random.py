"""Records the seeds and draws of NumPy (global functions, RandomState and Generator), and pins and perturbs them.

Every sampling method of the two classes is wrapped. The global functions are bound methods of one RandomState, so they
are bound again afterwards. The state lives in a bit generator, which several objects may share, so generators are told
apart by its id.

A draw's address is a digest of the state before it: two draws from equal states read the same numbers. For MT19937 and
PCG64 the state is digested in place, which is much quicker than building the `state` dictionary.

Pinning replaces the entropy that a SeedSequence would take from the system. To perturb a draw, it is made as usual and
then again on a temporary generator, so the program's own stream advances as it always does.
"""

import copy
import functools
import struct
import sys
from collections.abc import Callable
from typing import Any

from samebits.recorder import sites, states, values
from samebits.recorder.core import Recorder
from samebits.recorder.generators import RESTORED, Generator, Origin, sequential
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import GeneratorKind, Purpose, SeedSource
from samebits.recorder.settings import Level, Pin

_WHAT = "draws of NumPy"
_NOT_DRAWS = ("seed", "get_state", "set_state", "spawn")
_ORDERS = ("shuffle", "permutation", "permuted")


def _find_state(cls: Any) -> tuple[states.Part, ...] | None:
    """Finds where a bit generator keeps its state, by setting a known state and searching the object's memory."""
    probe = cls(1)
    state = probe.state
    if cls.__name__ == "MT19937":
        state["state"]["pos"] = 77
        known = [state["state"]["key"].tobytes() + struct.pack("i", 77)]
    else:
        state.update(has_uint32=1, uinteger=0x5A17C0DE)
        known = [number.to_bytes(16, sys.byteorder) for number in state["state"].values()]
        known.append(struct.pack("iI", 1, 0x5A17C0DE))
    probe.state = state
    return states.find(id(probe), cls.__basicsize__, known)


def _plain(seed: Any) -> object:
    return seed.tolist() if hasattr(seed, "tolist") else seed


class _NumpyRandom:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._generators = recorder, recorder.generators
        self._module = sys.modules["numpy.random"]
        self._global = self._module.mtrand._rand
        self._by_id = {
            id(self._global._bit_generator): Generator(
                "numpy", "NumPy's global generator", self._generators.unseeded, kind=GeneratorKind.GLOBAL
            )
        }
        self._entropies: dict[int, Origin] = {}
        # Before anything is wrapped, so that the probes are not taken for the program's generators.
        self._state_parts = {cls: _find_state(cls) for cls in (self._module.MT19937, self._module.PCG64)}

    def install(self) -> None:
        recorder, module = self._recorder, self._module
        self._pin()
        recorder.observe(module.RandomState, "seed", _WHAT, self._seeded)
        if recorder.settings.level >= Level.DRAWS:
            self._observe()
        for namespace in (module, module.mtrand):
            for name, function in list(vars(namespace).items()):
                if getattr(function, "__self__", None) is self._global:
                    setattr(namespace, name, getattr(self._global, function.__name__))

    def _pin(self) -> None:
        """Pins SeedSequence, through which every generator takes its entropy."""
        entropy, module = self._recorder.entropy, self._module
        entropy.pin_argument(module.SeedSequence, "__init__", "entropy", "numpy", 128)
        if self._recorder.settings.pin is Pin.RUN:  # a seed from the clock bypasses SeedSequence in these
            entropy.pin_argument(module.RandomState, "__init__", "seed", "numpy", 32)
            entropy.pin_argument(module.RandomState, "seed", "seed", "numpy", 32)
        seed, generator = module.RandomState.seed, self._generator(self._global)
        entropy.pin_global(
            lambda: seed(self._global, entropy.seed("numpy", 32)), lambda: generator.origin.source is SeedSource.ENTROPY
        )

    def _observe(self) -> None:
        recorder, module = self._recorder, self._module
        for cls in (module.RandomState, module.Generator):
            for name, method in list(vars(cls).items()):
                if callable(method) and not name.startswith("_") and name not in _NOT_DRAWS:
                    wrap(cls, name, functools.partial(self._draw, name))
            recorder.observe(cls, "__init__", _WHAT, self._constructed)
        recorder.observe(module.SeedSequence, "__init__", _WHAT, self._sequence_made)
        recorder.observe(module.RandomState, "get_state", _WHAT, self._saved)
        recorder.observe(module.RandomState, "set_state", _WHAT, self._restored)
        self._generators.global_states[self._generator(self._global)] = lambda: self._state_reader(self._global)()

    def _generator(self, instance: Any) -> Generator:
        key = id(instance._bit_generator)
        if key not in self._by_id:
            self._by_id[key] = Generator("numpy", f"a NumPy {type(instance).__name__}", RESTORED)
            self._by_id[key].legacy = isinstance(instance, self._module.RandomState)
        return self._by_id[key]

    def _state_reader(self, instance: Any) -> Callable[[], int]:
        bits = instance._bit_generator
        if parts := self._state_parts.get(type(bits)):
            return functools.partial(states.digest_parts, id(bits), parts)
        return lambda: values.digest(bits.state)

    def _sequence_made(self, _: None, sequence: Any, entropy: object = None, **kwargs: Any) -> None:
        if entropy is None and not self._recorder.context.muted:
            self._entropies[sequence.entropy] = self._generators.origin(None, pinned=True)
            if len(self._entropies) > 1024:
                self._entropies.pop(next(iter(self._entropies)), None)

    def _origin(self, seed: Any) -> Origin:
        if isinstance(seed, self._module.BitGenerator):
            sequence = seed._seed_seq
            entropy = _plain(getattr(sequence, "entropy", None))
            frames = sites.library_frames()
            if entropy is None or (frames and any(frame.f_code.co_filename.endswith("_pickle.py") for frame in frames)):
                return RESTORED._replace(site=self._recorder.sites.here("seed"))
            if isinstance(entropy, int) and entropy in self._entropies:
                return self._entropies[entropy]
            seed = (entropy, *sequence.spawn_key) if sequence.spawn_key else entropy
        return self._generators.origin(_plain(seed), pinned=True)

    def _constructed(self, _: None, instance: Any, seed: object = None, bit_generator: object = None) -> None:
        if self._recorder.context.muted:
            return
        self._by_id.pop(id(instance._bit_generator), None)
        self._generator(instance).origin = self._origin(bit_generator or seed)

    def _seeded(self, _: None, instance: Any, seed: object = None) -> None:
        self._generators.seeded(self._generator(instance), self._origin(seed))

    def _saved(self, _: object, instance: Any, legacy: bool = True) -> None:
        self._generators.saved(self._generator(instance), self._state_reader(instance)())

    def _restored(self, _: None, instance: Any, state: object) -> None:
        self._generators.restored(self._generator(instance), self._state_reader(instance)())

    def _draw(self, name: str, original: Function, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._recorder.context.muted:
            return original(instance, *args, **kwargs)
        if id(instance._bit_generator) not in self._by_id:
            self._recorder.gap("the seeds of some NumPy generators", "the recorder did not see them being made")
        generator = self._generator(instance)

        in_place = name == "shuffle" and bool(args)

        def record(result: object, before: int, after: int) -> int:
            in_order = name in _ORDERS or (name == "choice" and kwargs.get("replace") is False)
            purpose = Purpose.ORDER if in_order else Purpose.GENERAL
            drawn = args[0] if in_place else result
            return self._generators.host_draw(generator, name, sequential(before, after), drawn, purpose)

        def perturb(result: Any, handle: int) -> Any:
            perturbation, usual = self._generators.perturbation, copy.copy(args[0] if in_place else result)
            legacy = isinstance(instance, self._module.RandomState)
            make = self._module.RandomState if legacy else self._module.default_rng
            other = perturbation.other_values(
                handle,
                usual,
                lambda seed: original(make(seed), *args, **kwargs),
                lambda drawn: args[0] if in_place else drawn,
            )
            perturbation.keep_rest(other, usual)
            return other

        call = functools.partial(original, instance, *args, **kwargs)
        return self._generators.observe(generator, call, self._state_reader(instance), record, perturb)


def install(recorder: Recorder) -> None:
    _NumpyRandom(recorder).install()
