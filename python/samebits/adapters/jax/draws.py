"""Records the keys that are drawn from, split and folded, with the values that they have at run time.

JAX has no generator state: a draw is a pure function of its key. So the key itself is the draw's address (its
*stream*), and two draws with one key overlap. Under jit a key is only a tracer, so each sampler in jax.random is
wrapped to add a tap (see taps.py) that reports the key at every execution. Reports become events when the outermost
call returns.

Transformations change how often a draw runs, and the modules beside this one account for that:

- lanes.py: one execution serves all lanes of a vmap, or all iterations of a scan.
- shards.py: each shard of a shard_map runs the draw.
- repeats.py: a transformation reads a key again without using it twice.
- identities.py: compiled and eager draws run in different orders, and must still be paired.
"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax._src.nn import initializers

from samebits.adapters import keras
from samebits.adapters.jax import arrays, lanes, perturbing, repeats, shards, taps
from samebits.adapters.jax.identities import Identities
from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.generators import Generator, Origin
from samebits.recorder.handles import Slot
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import (
    Address,
    GeneratorKind,
    Purpose,
    Redraw,
    SeedSource,
    SiteRole,
    Value,
    combine,
)
from samebits.recorder.sites import Site
from samebits.recorder.staging import Call, Place, Staging

_WHAT = "draws of JAX"
_DERIVATIONS = ("split", "fold_in")
_NOT_SAMPLERS = (*_DERIVATIONS, "clone", "key_data", "key_impl", "key_dtype")
_MOST_LANES = 256
_MOST_REMEMBERED = 1 << 14


class _Sampler(NamedTuple):
    """A sampler's call, as it was traced."""

    place: Place
    purpose: Purpose
    value: Value  # its digest covers the arguments other than the key
    setting: repeats.Setting
    slot: Slot
    by_library: bool


class _Execution(NamedTuple):
    """What a tap saw."""

    keys: Any
    shared_by: Site | None
    call_number: int | None
    shard: int
    replica: int  # its index among the shards that hold the same examples


def _takes_key(function: object) -> bool:
    return inspect.isroutine(function) and next(iter(inspect.signature(function).parameters), "") == "key"


def _words(keys: Any) -> Any:
    """The keys' raw words, a row for each key. A legacy key is already such an array."""
    words = jax.random.key_data(keys) if arrays.is_key(keys) else keys
    return words.reshape(-1, words.shape[-1])


def _streams_of(keys: Any) -> list[int]:
    return arrays.streams(keys.reshape(-1, keys.shape[-1])[:_MOST_LANES])


class Draws:
    def __init__(self, recorder: Recorder, staging: Staging) -> None:
        self._recorder, self._staging = recorder, staging
        self._repeats = repeats.Repeats()
        self._identities = Identities(recorder)
        self._roots: dict[Site, Generator] = {}
        self._makers: dict[Site | None, Generator] = {}  # one pseudo-generator for the keys that each site makes
        self._made_at: dict[int, Site] = {}  # by stream
        self._exporting = False

    def install(self) -> None:
        for name, function in list(vars(jax.random).items()):
            if name not in _NOT_SAMPLERS and not name.startswith("_") and _takes_key(function):
                wrap(jax.random, name, functools.partial(self._sample, name))
        for name in _DERIVATIONS:
            wrap(jax.random, name, functools.partial(self._derive, name))
        for name in ("key", "PRNGKey"):
            wrap(jax.random, name, self._make_key)
        initializers.random = jax.random
        repeats.follow_control_flow(self._recorder)
        self._recorder.observe(jax.export, "export", _WHAT, self._export)
        with self._recorder.guard("keys that all iterations of a scan share"):
            lanes.follow_hoisting(self._recorder)
        with self._recorder.guard("the operands of jax.shard_map"):
            shards.follow(self._recorder)

    def _export(self, *args: Any, **kwargs: Any) -> None:
        """Stops tapping keys, since an exported function cannot hold a callback."""
        self._exporting = True
        jax.clear_caches()
        self._recorder.gap("draws of JAX after jax.export", "an exported function cannot report its keys")

    def _make_key(self, original: Function, /, seed: Any, **options: Any) -> Any:
        key = original(seed, **options)
        with self._recorder.guard(_WHAT):
            if (handle := self._seeded(seed)) in self._recorder.generators.perturbation.handles:
                return original(handle % 2**31, **options)
        return key

    def _seeded(self, seed: Any) -> int:
        """Records the making of a key, and returns its handle, or 0 if it is not recorded."""
        recorder = self._recorder
        origin = recorder.generators.origin(int(seed)) if isinstance(seed, int | np.integer) else None
        if origin and origin.site and origin.site.in_program and sites.caller() is sites.Owner.USER:
            root = self._roots.setdefault(origin.site, Generator("jax", "a key", origin))
            recorder.generators.seeded(root, origin)
            site = recorder.sites.here("jax.random")
            value, handle = Value(values.digest(seed), "key", (2,)), recorder.generators.handle(site)
            recorder.generators.draw(root, site, Address(), value, Purpose.SEEDING, handle=handle)
            return handle
        return 0

    def _tap(self, words: Any, record: Callable[[_Execution, Call], None], sampler: _Sampler | None = None) -> None:
        staging = self._staging
        order = next(staging.order)

        def report(keys: Any, shared_by: Site | None) -> None:
            shard, replica = map(int, keys.flat[-2:]) if position else (0, 0)
            keys = keys[..., :-2] if position else keys
            execution = _Execution(keys, shared_by, staging.handles.current_call(), shard, replica)
            if sampler and sampler.by_library:
                self._identities.expect(sampler.place, _streams_of(execution.keys))
            staging.report(order, functools.partial(record, execution), shard)

        # Shards run concurrently, so the shard's position is appended to each key to say where it came from.
        if position := shards.position(sampler.value.shape if sampler else ()):
            words = jax.numpy.column_stack([words, *(jax.numpy.full(len(words), at, words.dtype) for at in position)])
        taps.tap(words, self._recorder.guarded(_WHAT, report))
        if not staging.thread.call and not arrays.is_tracing():
            staging.drain()

    def _is_listening(self) -> bool:
        return not self._exporting and not self._recorder.context.muted

    def _sample(self, name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if not self._is_listening():
            return result
        key, handles, sampler = args[0] if args else kwargs.pop("key"), self._staging.handles, None
        with self._recorder.guard(_WHAT):
            sampler = self._describe(name, args[1:], kwargs, result)
            self._tap(_words(key), functools.partial(self._record_draw, sampler), sampler)
        if not sampler or not handles.may_perturb(sampler.slot):
            return result
        # No guard here: a replay that cannot perturb must fail, or the draw would seem not to matter.
        return perturbing.perturbed(
            result,
            lambda other: original(other, *args[1:], **kwargs),
            key,
            functools.partial(handles.salt, sampler.slot),
            self._recorder.generators.perturbation.first_row_only,
        )

    def _derive(self, name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Records the user's own split and fold_in. A library's show only in the keys that reach its samplers."""
        result = original(*args, **kwargs)
        if self._is_listening() and sites.caller() is sites.Owner.USER:
            with self._recorder.guard(_WHAT):
                parent, children = _words(args[0] if args else kwargs["key"]), _words(result)[:_MOST_LANES]
                record = functools.partial(self._record_derivation, self._staging.place(name))
                self._tap(jax.numpy.concatenate([parent, children]), record)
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
        setting = repeats.setting()
        slot = self._staging.handles.slot(self._recorder.sites.at(place.op, place.frames), setting.gradient)
        return _Sampler(place, purpose, value, setting, slot, sites.caller() is not sites.Owner.USER)

    def _maker_of(self, stream: int) -> Generator:
        site = self._made_at.get(stream)
        if site not in self._makers:
            self._makers[site] = Generator(
                "jax", "key", Origin(site, source=SeedSource.DERIVED), kind=GeneratorKind.KEY
            )
        return self._makers[site]

    def _record_derivation(self, place: Place, execution: _Execution, call: Call) -> None:
        site, keys = self._staging.site(place, call), execution.keys
        for family in keys.reshape(-1, *keys.shape[-2:])[:_MOST_LANES]:
            parent, *children = arrays.streams(family)
            if place.op == "split":  # split reads the same blocks as a sampler; fold_in leaves the key unspent
                address, value = Address(parent, 0, 0, 1), Value(0, "key", (len(children),))
                self._recorder.generators.draw(
                    self._maker_of(parent), site.with_role(SiteRole.SPLIT), address, value, Purpose.SEEDING
                )
            self._made_at.update(dict.fromkeys(children, site))
        if len(self._made_at) > 2 * _MOST_REMEMBERED:
            self._made_at = dict(list(self._made_at.items())[-_MOST_REMEMBERED:])

    def _record_draw(self, sampler: _Sampler, execution: _Execution, call: Call) -> None:
        recorder = self._recorder
        site = self._staging.site(sampler.place, call)
        keys = execution.keys.reshape(-1, execution.keys.shape[-1])
        if len(keys) > _MOST_LANES:
            recorder.gap("some keys under jax.vmap", f"only those of the first {_MOST_LANES} lanes are recorded")
        streams = _streams_of(keys)
        harmless = self._repeats.harmless(call, repeats.Reading(site, sampler.setting, len(keys) > 1), streams)
        caller = execution.shared_by if sampler.purpose is Purpose.GENERAL else None
        mesh = recorder.sites.at("shard_map", call.frames).with_role(SiteRole.SHARDS) if execution.shard else 0
        if execution.shard and (sampler.purpose is not Purpose.GENERAL or math.prod(sampler.value.shape) == 1):
            harmless |= set(streams)  # shards share initial weights, orders and single numbers on purpose
        if execution.replica:
            harmless |= set(streams)
        for stream in [*streams, *streams[: 1 if caller else 0]]:  # a shared key is recorded twice, to show the repeat
            value = sampler.value._replace(digest=combine(stream, sampler.value.digest))
            fields = {
                "identity": self._identities.take(call, sampler.place, site, stream),
                "caller": caller or mesh,
                "redraw": Redraw.SAME_CALL if stream in harmless else Redraw.NONE,
                "handle": self._staging.handles.handle(sampler.slot, stream, execution.call_number),
                "no_gradients": not call.trains,
            }
            address = Address(stream, 0, 0, 1)
            recorder.generators.draw(self._maker_of(stream), site, address, value, sampler.purpose, **fields)
            call.seen.append(value.digest)
