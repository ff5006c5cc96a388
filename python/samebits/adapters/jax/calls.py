"""Observes calls of transformed functions.

An outermost call that takes a gradient is a step, and what it returns counts as the run's results.
"""

import functools
import types
import weakref
from typing import Any

import jax

from samebits.adapters.jax import arrays, lanes, repeats
from samebits.adapters.jax.broadcasts import Broadcasts
from samebits.adapters.jax.checkpoints import Checkpoints
from samebits.recorder import values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap, wrapped
from samebits.recorder.native import GapKind, Value
from samebits.recorder.staging import Call, Staged, Staging, is_float

_WHAT = "JAX's transformations"
_LOOPS = {"scan": 0, "map": 0, "while_loop": 1, "fori_loop": 2}  # the position of the body among each one's arguments


class _Jitted:
    """Wraps a jitted function, and forwards its attributes such as `lower` and `trace`."""

    __qualname__: str

    def __init__(self, jitted: Any, run: Function) -> None:
        functools.update_wrapper(self, jitted)
        self._samebits = jitted, wrapped(jitted, run)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._samebits[1](*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_samebits")[0], name)

    def __reduce__(self) -> Any:
        return self._samebits[0].__reduce__()


class _Models:
    """Tells whether a step continues training a model or starts a new one, by following one of its weights."""

    def __init__(self) -> None:
        self.shapes: set[tuple[int, ...]] = set()  # of the first array that each gradient is taken with respect to
        self._starts: set[int] = set()
        self._seen_shapes: set[tuple[int, ...]] = set()
        self._latest: dict[Staged, tuple[int, set[int], bool]] = {}

    def weight_among(self, inputs: list[Value]) -> Value | None:
        return next((value for value in inputs if value.shape in self.shapes and is_float(value)), None)

    def is_fresh(self, staged: Staged, weight: Value | None, outputs: list[Value]) -> bool:
        if weight is None:
            return True  # the function makes its own model
        before, made, was_fed_back = self._latest.get(staged, (0, set(), False))
        fed_back = weight.digest in made
        self._latest[staged] = weight.digest, {value.digest for value in outputs}, fed_back
        restarts = weight.digest in self._starts and (weight.digest != before or staged.loops)
        fresh = not fed_back and (restarts or was_fed_back or weight.shape not in self._seen_shapes)
        self._seen_shapes.add(weight.shape)
        if fresh:
            self._starts.add(weight.digest)
        return fresh


class Calls:
    def __init__(self, recorder: Recorder, staging: Staging, broadcasts: Broadcasts) -> None:
        self._recorder, self._staging, self._broadcasts = recorder, staging, broadcasts
        self._models, self._checkpoints = _Models(), Checkpoints(recorder)
        # Keyed by the user's function, since JAX caches a function's traces however often it is wrapped.
        self._staged: weakref.WeakKeyDictionary[Any, dict[str, Staged]] = weakref.WeakKeyDictionary()

    def install(self) -> None:
        recorder = self._recorder
        for name in ("jit", "pmap"):
            wrap(jax, name, functools.partial(self._compile, name))
        for name in ("grad", "value_and_grad"):
            wrap(jax, name, functools.partial(self._differentiate, name))
        wrap(jax, "vmap", self._vectorize)
        for name in ("checkpoint", "remat"):
            wrap(jax, name, self._checkpoint)
        recorder.observe(jax, "vjp", _WHAT, lambda *args, **kwargs: self._staging.differentiating())
        for name in _LOOPS:
            wrap(jax.lax, name, functools.partial(self._loop, name))
        ahead_of_time = Staged("a function compiled ahead of time")
        wrap(jax.stages.Compiled, "__call__", functools.partial(self._run, ahead_of_time, True))
        self._checkpoints.install()
        recorder.on_finish.append(jax.effects_barrier)
        recorder.on_finish.append(self._check_steps)
        if recorder.settings.eager:
            jax.config.update("jax_disable_jit", True)

    def _check_steps(self) -> None:
        if self._recorder.steps.current < 1 and self._models.shapes and not self._recorder.steps.is_out_of_time():
            self._recorder.gap(
                "the steps of JAX", "no call was seen to take a gradient; mark them with samebits.step()"
            )

    def _staged_for(self, op: str, function: Any) -> Staged:
        try:
            return self._staged.setdefault(function, {}).setdefault(op, Staged(op, function))
        except TypeError:  # it cannot be hashed or referred to weakly
            return Staged(op, function)

    def _compile(self, name: str, original: Function, fun: Any = None, /, *args: Any, **options: Any) -> Any:
        if fun is None:
            return functools.partial(self._compile, name, original, **options)
        compiled = original(fun, *args, **options)
        if not self._recorder.sites.here(name).in_program:
            return compiled
        return _Jitted(compiled, functools.partial(self._run, self._staged_for(f"jax.{name}", fun), True))

    def _checkpoint(self, original: Function, /, fun: Any = None, **options: Any) -> Any:
        if fun is None:
            return functools.partial(self._checkpoint, original, **options)
        staged = self._staged_for("jax.checkpoint", fun)

        def run(checkpointed: Function, /, *args: Any, **kwargs: Any) -> Any:
            with repeats.calling(staged):
                return checkpointed(*args, **kwargs)

        return wrapped(original(fun, **options), run)

    def _vectorize(self, original: Function, fun: Any, /, *args: Any, **options: Any) -> Any:
        staged = self._staged_for("jax.vmap", fun)

        def run(vectorized: Function, /, *args: Any, **kwargs: Any) -> Any:
            return self._run(staged, False, vectorized, *args, **kwargs)

        return wrapped(original(lanes.marking(self._recorder, fun), *args, **options), run)

    def _differentiate(
        self, name: str, original: Function, fun: Any, argnums: Any = 0, *args: Any, **options: Any
    ) -> Any:
        staged = self._staged_for(f"jax.{name}", fun)
        staged.trains = True
        recorder = self._recorder

        def run(gradient: Function, /, *args: Any, **kwargs: Any) -> Any:
            with recorder.guard(_WHAT):
                first = argnums if isinstance(argnums, int) else argnums[0]
                self._models.shapes.update(leaf.shape for leaf in arrays.leaves(args[first:][:1])[:1])
            with self._broadcasts.in_loss(), repeats.inside("gradient", recorder.sites.here("grad")):
                return self._run(staged, False, gradient, *args, **kwargs)

        return wrapped(original(fun, argnums, *args, **options), run)

    def _loop(self, name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        body = args[_LOOPS[name]] if len(args) > _LOOPS[name] else None
        staged = self._staged_for(f"jax.lax.{name}", body)
        if body and self._recorder.settings.eager:  # an eager loop may take hours, so check the time inside it
            args = (*args[: _LOOPS[name]], wrapped(body, self._iterate), *args[_LOOPS[name] + 1 :])
        result = self._run(staged, True, original, *args, **kwargs)
        if staged.trains:
            for around in (staged, *self._staging.thread.running):
                around.loops = True
        return result

    def _iterate(self, body: Function, /, *args: Any) -> Any:
        self._staging.keep_time()
        return body(*args)

    def _run(self, staged: Staged, compiled: bool, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        recorder, staging = self._recorder, self._staging
        freezes = compiled and not jax.config.jax_disable_jit
        if staging.thread.call or recorder.context.muted or arrays.is_tracing():
            with staging.running(staged, freezes), repeats.calling(staged):
                return function(*args, **kwargs)
        if staged.trains:
            recorder.steps.before_update()
        repeats.begin_call(staged)
        call, inputs = Call(staging.stack()), []
        with recorder.guard(_WHAT):
            staging.drain()
            inputs = [values.value_of(leaf) for leaf in arrays.leaves((args, kwargs))]
        with staging.outermost(call):
            with staging.inside(call), staging.running(staged, freezes):
                result = function(*args, **kwargs)
            if compiled and recorder.settings.eager:
                result = jax.tree.map(arrays.as_compiled, result)
            call.trains = staged.trains
            if staged.trains:
                recorder.steps.before_update()  # on a first call, this was not known before
            with recorder.guard(_WHAT):
                self._record(staged, compiled, call, (args, kwargs), inputs, result)
        if staged.trains:
            recorder.steps.after_update()
        return result

    def _record(
        self, staged: Staged, compiled: bool, call: Call, arguments: Any, inputs: list[Value], result: object
    ) -> None:
        recorder, staging = self._recorder, self._staging
        outputs = [(leaf, values.value_of(leaf)) for leaf in arrays.leaves(result)]
        jax.effects_barrier()
        if compiled:
            recorder.gap(
                "compiled code (XLA)",
                "its draws are recorded, but its ops are compared only at its boundary",
                GapKind.COMPILED,
            )
        if staged.trains:
            weight, made = self._models.weight_among(inputs), [value for _, value in outputs]
            resumes = self._checkpoints.step(staged.function, arguments, weight, inputs, made)
            if self._models.is_fresh(staged, weight, made) and not resumes and recorder.steps.current > 0:
                recorder.trace.emit("trial", site=recorder.sites.here("step"))
        staging.drain(call)
        call.seen.sort()  # compiled draws come in another order than eager ones
        site = staging.boundary(staged, call, [value.digest for value in inputs], outputs)
        if not all(value.digest for _, value in outputs):
            recorder.gap("some of JAX's arrays", "they lie partly in other processes")
        name = getattr(staged.function, "__name__", staged.op)
        if staged.trains:
            staging.loss_among(outputs)
            for index, (_, value) in enumerate(outputs):
                recorder.results.variable(site, f"result {index} of {name}", value)
        elif recorder.steps.current < 1:
            recorder.results.incidental(site, f"the result of {name}", values.digest([one for _, one in outputs]))
