"""Records Numba's own generators, which `np.random` and `random` refer to inside compiled code.

Each thread has its own two, which take entropy unless compiled code seeds them. Everything that one call from Python
takes from a generator is recorded as one draw.
"""

import ctypes
import sys
import threading
from typing import Any

from samebits.recorder import values
from samebits.recorder.core import Recorder
from samebits.recorder.generators import Generator, sequential
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import GeneratorKind, Purpose, Value, digest_memory
from samebits.recorder.settings import Level

_WHAT = "draws of Numba"
_FAMILY = "numba"
_STATE_BYTES = 4 + 624 * 4  # of a Mersenne Twister: its position and its words
_SEEDER = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint)


def _state(address: int) -> int:
    return digest_memory(address, _STATE_BYTES)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.generators: dict[int, Generator] = {}  # by the address of the state
        self.seeded: dict[int, tuple[int, int]] = {}  # in the current call: the last seed, and the state that it gave


class _Numba:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._thread = _Thread()
        self._helpers = sys.modules["numba._helperlib"]
        self._seed = _SEEDER(self._helpers.c_helpers["rnd_init"])
        self._stand_in = _SEEDER(self._seeded)

    def install(self) -> None:
        # Compiled code finds its helpers through this table, so our hook must be in it before anything is compiled or
        # loaded.
        self._helpers.c_helpers["rnd_init"] = ctypes.cast(self._stand_in, ctypes.c_void_p).value
        self._recorder.after_import(
            "numba.core.registry", _WHAT, lambda module: wrap(module.CPUDispatcher, "__call__", self._call)
        )

    def _seeded(self, address: int, seed: int) -> None:
        self._seed(address, seed)
        self._thread.seeded[address] = seed, _state(address)

    def _generators(self) -> dict[int, Generator]:
        recorder, known = self._recorder, self._thread.generators
        if not known:
            addresses = self._helpers.rnd_get_np_state_ptr(), self._helpers.rnd_get_py_state_ptr()
            for address, module in zip(addresses, ("np.random", "random"), strict=True):
                if recorder.entropy.pins:
                    self._seed(address, recorder.entropy.seed(_FAMILY, 32))
                origin = recorder.generators.unseeded._replace(library=_FAMILY)
                known[address] = Generator(_FAMILY, f"Numba's own {module}", origin, kind=GeneratorKind.GLOBAL)
        return known

    def _call(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        recorder = self._recorder
        before: dict[int, int] = {}
        with recorder.guard(_WHAT):
            before = {address: _state(address) for address in self._generators()}
            self._thread.seeded.clear()
        result = original(*args, **kwargs)
        if recorder.settings.level >= Level.DRAWS and not recorder.context.muted:
            with recorder.guard(_WHAT):
                for address, state in before.items():
                    self._record(address, state, args[0], result)
        return result

    def _record(self, address: int, before: int, function: Any, result: object) -> None:
        generators, generator = self._recorder.generators, self._thread.generators[address]
        if seeded := self._thread.seeded.get(address):
            generators.seeded(generator, generators.origin(seeded[0]))
            before = seeded[1]
        if drawn_at := sequential(before, after := _state(address)):
            site = self._recorder.sites.here(function.__name__)
            # The state is digested too: the function may have written its draws to its arguments, or returned few of
            # them.
            value = Value(values.digest((after, result)), "draws", (1,))
            if site.in_program:
                generators.draw(generator, site, drawn_at, value, Purpose.GENERAL, host=True)


def install(recorder: Recorder) -> None:
    _Numba(recorder).install()
