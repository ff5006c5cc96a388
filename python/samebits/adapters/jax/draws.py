"""The key of every draw, as it is when the draw runs. `split` and `fold_in` show in the keys that they give."""

import functools
import inspect
from typing import Any

import jax
import numpy as np
from jax._src import core, debugging
from jax._src.interpreters import batching, mlir, partial_eval
from jax._src.nn import initializers

from samebits.adapters import keras
from samebits.adapters.jax import arrays, lanes
from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.generators import Generator, Origin
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import Address, Purpose, SeedSource, Value, combine, digest_bytes
from samebits.recorder.sites import Site
from samebits.recorder.staging import Call, Place, Staging

_WHAT = "draws of JAX"
_NOT_SAMPLERS = ("split", "fold_in", "clone", "key_data", "key_impl", "key_dtype")
_MOST_LANES = 256


class _Sampler:
    """A sampler's call, as it was traced."""

    def __init__(self, draws: "Draws", place: Place, order: int, purpose: Purpose, value: Value) -> None:
        self.draws, self.place, self.order, self.purpose = draws, place, order, purpose
        self.value = value  # its digest is that of the arguments beside the key


def _report(keys: Any, *, sampler: _Sampler, shared_by: Site | None) -> list[Any]:
    sampler.draws.report(sampler, np.array(keys), shared_by)
    return []


def _stage(keys: Any, **params: Any) -> list[Any]:
    jax.debug.callback(functools.partial(_report, **params), keys)
    return []


def _batch(axis: Any, operands: Any, dimensions: Any, *, sampler: _Sampler, shared_by: Site | None) -> Any:
    """Unlike a callback's rule, this makes one call for all lanes, and is asked even if the key has no lanes."""
    (keys,), (dimension,) = operands, dimensions
    if dimension is not None:
        keys = jax.numpy.moveaxis(keys, dimension, 0)
    elif axis.size > 1 and sampler.purpose is Purpose.GENERAL:
        shared_by = shared_by or lanes.vmap_of(axis)
    return _tap.bind(keys, sampler=sampler, shared_by=shared_by), []


def _evaluate_partially(trace: Any, keys: Any, *, sampler: _Sampler, shared_by: Site | None) -> Any:
    if trace.to_jaxpr_tracer(keys).is_known():
        shared_by = shared_by or lanes.hoisting_scan()
    return trace.default_process_primitive(_tap, [keys], {"sampler": sampler, "shared_by": shared_by})


# A primitive of its own also runs just once under jax.checkpoint, where a callback would run again.
_tap = core.Primitive("samebits_tap")
_tap.multiple_results = True
_tap.def_impl(_report)
_tap.def_effectful_abstract_eval(lambda *args, **params: ([], {debugging.debug_effect}))
mlir.register_lowering(_tap, mlir.lower_fun(_stage, multiple_results=True), cacheable=False)
batching.fancy_primitive_batchers[_tap] = _batch
partial_eval.custom_partial_eval_rules[_tap] = _evaluate_partially


def _takes_key(function: object) -> bool:
    return inspect.isroutine(function) and next(iter(inspect.signature(function).parameters), "") == "key"


class Draws:
    def __init__(self, recorder: Recorder, staging: Staging) -> None:
        self._recorder, self._staging = recorder, staging
        self._keys = Generator("jax", "key", Origin(source=SeedSource.DERIVED))
        self._roots: dict[Site, Generator] = {}
        self._exporting = False

    def install(self) -> None:
        for name, function in list(vars(jax.random).items()):
            if name not in _NOT_SAMPLERS and not name.startswith("_") and _takes_key(function):
                wrap(jax.random, name, functools.partial(self._sample, name))
        for name in ("key", "PRNGKey"):
            self._recorder.observe(jax.random, name, _WHAT, self._seeded)
        initializers.random = jax.random
        self._recorder.observe(jax.export, "export", _WHAT, self._export)
        with self._recorder.guard("keys that all iterations of a scan share"):
            lanes.follow_hoisting(self._recorder)

    def _export(self, *args: Any, **kwargs: Any) -> None:
        """An exported function can hold no callback."""
        self._exporting = True
        jax.clear_caches()
        self._recorder.gap("draws of JAX after jax.export", "an exported function cannot report its keys")

    def _seeded(self, key: Any, seed: Any, **options: Any) -> None:
        recorder = self._recorder
        origin = recorder.generators.origin(seed) if isinstance(seed, int) else None
        if origin and origin.site and origin.site.in_program and sites.caller() is sites.Owner.USER:
            root = self._roots.setdefault(origin.site, Generator("jax", "a key", origin))
            recorder.generators.seeded(root, origin)
            site = recorder.sites.here("jax.random")
            recorder.generators.draw(root, site, Address(), Value(values.digest(seed), "key", (2,)), Purpose.SEEDING)

    def _sample(self, name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if not self._exporting and not self._recorder.context.muted:
            with self._recorder.guard(_WHAT):
                key = args[0] if args else kwargs["key"]
                sampler = self._describe(name, args[1:], kwargs, result)
                _tap.bind(jax.random.key_data(key), sampler=sampler, shared_by=None)
                if not self._staging.thread.call and not arrays.is_tracing():
                    self._staging.drain()
        return result

    def _describe(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> _Sampler:
        purpose, shape = Purpose.GENERAL, result.shape
        if keras.is_initializing():
            purpose = Purpose.INITIALIZATION
        elif name == "permutation" or (name == "choice" and kwargs.get("replace") is False):
            purpose = Purpose.ORDER
        place = self._staging.place(name)
        if layer := keras.drawing_layer():
            place, shape = Place(layer.name, layer.frames, whole=True), shape[1:] if layer.augments else shape
        plain = [one for one in (*args, *kwargs.values()) if isinstance(one, int | float | tuple)]
        value = Value(values.digest([name, plain]), str(result.dtype), shape)
        return _Sampler(self, place, next(self._staging.order), purpose, value)

    def report(self, sampler: _Sampler, keys: Any, shared_by: Site | None) -> None:
        self._staging.report(sampler.order, functools.partial(self._record, sampler, keys, shared_by))

    def _record(self, sampler: _Sampler, keys: Any, shared_by: Site | None, call: Call) -> None:
        recorder = self._recorder
        site = self._staging.site(sampler.place, call)
        keys = keys.reshape(-1, keys.shape[-1])
        if len(keys) > _MOST_LANES:
            recorder.gap("some keys under jax.vmap", f"only those of the first {_MOST_LANES} lanes are recorded")
        # Two lanes show what all do.
        for key in [*keys[:_MOST_LANES], *keys[: 1 if shared_by else 0]]:
            stream = int(key[0]) << 32 | int(key[1]) if len(key) == 2 else digest_bytes(key.tobytes())
            value = sampler.value._replace(digest=combine(stream, sampler.value.digest))
            address = Address(stream, 0, 0, 1)
            recorder.generators.draw(self._keys, site, address, value, sampler.purpose, caller=shared_by or 0)
            self._staging.drew(site, call, value.digest)
