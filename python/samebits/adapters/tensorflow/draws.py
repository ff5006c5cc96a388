"""Seeds and draws of TensorFlow: stateful kernels, stateless ops, tf.random.Generator and the seeds of datasets."""

import collections
import functools
import math
import os
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.data.util import random_seed
from tensorflow.python.eager import context

from samebits.adapters import keras
from samebits.adapters.tensorflow import tensors
from samebits.adapters.tensorflow.datasets import Datasets, Stage
from samebits.adapters.tensorflow.graphs import Graphs, Op
from samebits.adapters.tensorflow.kernels import Drawn, Kernel, Streams
from samebits.adapters.tensorflow.loops import Loops
from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.generators import RESTORED, Generator, Origin
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import MASK, Address, GeneratorKind, Purpose, Redraw, SeedSource, SiteRole, Value, combine
from samebits.recorder.sites import Site
from samebits.recorder.staging import Call, Place, Staging

_WHAT = "draws of TensorFlow"
_FAMILY = "tensorflow"
_STATEFUL = frozenset({"RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal", "RandomShuffle"})
_STATEFUL |= {"ParameterizedTruncatedNormal", "Multinomial", "RandomGamma", "RandomPoisson", "RandomPoissonV2"}
_STATEFUL |= {"SampleDistortedBoundingBoxV2", "LogUniformCandidateSampler", "UniformCandidateSampler"}
_PLUMBING = tuple(os.sep + name for name in ("util", "autograph", "polymorphic_function", "traceback_utils"))
_RANDOM_MODULES = ("random_ops.py", "random.py")
_SEEDERS = ("split", "fold_in", "make_seeds")
_MOST_EAGER_KERNELS = 4096


@functools.cache
def _key_inputs(op_type: str) -> tuple[int, ...]:
    """The positions of a stateless sampler's key and counter, or of its seed."""
    if not op_type.startswith("Stateless") or op_type.startswith("StatelessRandomGet"):
        return ()
    names = [one.name for one in tf.compat.v1.get_default_graph().op_def_for_type(op_type).input_arg]
    return tuple(names.index(name) for name in ("key", "counter", "seed") if name in names)


def _makes_variable() -> bool:
    constructors = (frame for frame in sites.library_frames() if frame.f_code.co_name == "__init__")
    return any(isinstance(frame.f_locals.get("self"), tf.Variable) for frame in constructors)


class _Drawer(NamedTuple):
    """A draw's place in the program."""

    place: Place
    purpose: Purpose
    order: int
    stage: Stage | None
    generator: Generator | None  # the tf.random.Generator that it draws from
    has_state: bool
    per_example: bool  # an augmentation layer, whose one draw has a flip or an offset for each image


class Draws:
    def __init__(self, recorder: Recorder, staging: Staging, graphs: Graphs, datasets: Datasets) -> None:
        self._recorder, self._staging, self._graphs, self._datasets = recorder, staging, graphs, datasets
        self._loops = Loops(recorder, graphs)
        self._streams = Streams()
        self._global = Origin()
        self._keys = Generator(_FAMILY, "key", Origin(source=SeedSource.DERIVED), kind=GeneratorKind.KEY)
        self._generators: dict[int, Generator] = {}
        self._eager_kernels: dict[object, Kernel] = {}
        self._kernels: weakref.WeakSet[Kernel] = weakref.WeakSet()
        self._counts: collections.Counter[Site] = collections.Counter()

    def install(self) -> None:
        recorder = self._recorder
        self._graphs.on_op.append(self._seen)
        self._loops.install()
        recorder.observe(context.Context, "_set_global_seed", _WHAT, self._seeded)
        wrap(context.Context, "_internal_operation_seed", self._pick_op_seed)
        recorder.observe(tf.random.Generator, "__init__", _WHAT, self._generator_made)
        recorder.observe(tf.random.Generator, "reset_from_seed", _WHAT, self._generator_reset)
        recorder.observe(random_seed, "get_seed", _WHAT, self._dataset_seeded)

    def _seeded(self, _: None, runtime: object, seed: object) -> None:
        origin = self._global = self._recorder.generators.origin(seed)
        self._recorder.trace.emit("seed", site=origin.site, family=_FAMILY, seed=origin.seed, source=origin.source)
        for kernel in list(self._kernels):
            kernel.offset = 0

    def _pick_op_seed(self, original: Function, runtime: object) -> Any:
        """It comes from a private random.Random, and shows in the kernel that gets it."""
        self._recorder.context.muted += 1
        try:
            return original(runtime)
        finally:
            self._recorder.context.muted -= 1

    def _generator_made(self, _: None, made: object, /, *args: Any, **kwargs: Any) -> None:
        origin = RESTORED._replace(site=self._recorder.sites.here("seed"))
        for frame in sites.library_frames():
            if frame.f_code.co_name in ("from_seed", "from_non_deterministic_state"):
                origin = self._recorder.generators.origin(frame.f_locals.get("seed"))
        self._generators[id(made)] = Generator(_FAMILY, "a tf.random.Generator", origin)

    def _generator_reset(self, _: None, generator: object, seed: object) -> None:
        self._recorder.generators.seeded(self._generators[id(generator)], self._recorder.generators.origin(seed))

    def _origin(self, seeded: bool, text: str) -> Origin:
        if not seeded:
            return Origin()
        source = SeedSource.GIVEN if self._global.source is SeedSource.ENTROPY else self._global.source
        return self._global._replace(seed=text, source=source)

    def _dataset_seeded(self, seeds: Any, seed: object) -> None:
        self._recorder.gap(
            "the draws of Dataset.shuffle and its kin", "only their seeds and what they yield are recorded"
        )
        origin = self._origin(seed is not None or self._global.source is not SeedSource.ENTROPY, self._global.seed)
        if isinstance(seed, int):
            origin = self._recorder.generators.origin(seed)
        generator, site = (
            Generator(_FAMILY, "TensorFlow's global generator", origin, kind=GeneratorKind.GLOBAL),
            self._recorder.sites.here("shuffle"),
        )
        self._recorder.generators.draw(generator, site, Address(), Value(0, "int64", (2,)), Purpose.SEEDING)

    def _drawer(self, op_type: str) -> _Drawer:
        frames = list(sites.library_frames())
        called = [frame for frame in frames if not any(part in frame.f_code.co_filename for part in _PLUMBING)][-1]
        entry = sites.describe(called.f_code, called.f_code.co_firstlineno)
        # A plain sampler says nothing about what its numbers are for, unlike random_flip_left_right.
        place = self._staging.place(entry.function, () if entry.file.endswith(_RANDOM_MODULES) else (entry,))
        if layer := keras.drawing_layer():
            place = Place(layer.name, layer.frames, whole=True)
        purpose = Purpose.ORDER if "Shuffle" in op_type else Purpose.GENERAL
        if keras.is_initializing():
            purpose = Purpose.INITIALIZATION
        elif entry.function in _SEEDERS:
            purpose = Purpose.SEEDING
        owners = [frame.f_locals.get("self") for frame in frames if "stateful_random" in frame.f_code.co_filename]
        generator = next(
            (self._generators.get(id(one)) for one in owners if isinstance(one, tf.random.Generator)), None
        )
        stage = self._datasets.thread.stage
        if stage and not place.whole:
            place = Place(place.op, (*place.frames, *stage.call.frames), whole=True)
        if purpose is Purpose.ORDER and not layer:
            place = place._replace(op="shuffle")
        has_state = op_type in _STATEFUL or bool(generator or layer)
        return _Drawer(
            place, purpose, next(self._staging.order), stage, generator, has_state, bool(layer and layer.augments)
        )

    def _seen(self, op: Op) -> None:
        if op.type in _STATEFUL:
            self._stateful(op)
        elif positions := _key_inputs(op.type):
            drawer, output = self._drawer(op.type), op.outputs[0]
            report = functools.partial(self._stateless, drawer, op.type, output.dtype.name)
            keys = [op.inputs[position] for position in positions]
            if op.traced and _makes_variable():
                self._initializer(output, keys, report)
            elif op.traced:
                self._graphs.tap(lambda: [tf.shape(output), *keys], report)
            else:
                report(output.shape, *map(tensors.on_host, keys))
        elif op.type.startswith("Stateful") and op.type != "StatefulPartitionedCall":
            self._recorder.gap(f"draws of {op.type}", "the recorder does not know this op")
        else:
            return
        if not op.traced and not self._staging.thread.call:
            self._staging.drain()

    def _initializer(self, output: Any, keys: list[Any], report: Callable[..., None]) -> None:
        """TensorFlow lifts it out of the graph and runs it apart, where no tap follows. Its seed is a constant."""
        known = [tensors.constant_value(key) for key in keys]
        if output.shape.is_fully_defined() and all(key is not None for key in known):
            report(output.shape, *known)
        else:
            self._recorder.gap("some initializers inside tf.function", "their seeds are not constants")

    def _stateless(self, drawer: _Drawer, op_type: str, dtype: str, sizes: Any, key: Any, counter: Any = None) -> None:
        shape = tuple(map(int, sizes))
        if counter is None:
            address = Address(values.digest(np.asarray(key, np.int64)), 0, 0, 1)
        else:
            begin = int(counter[0]) & MASK
            end = min(begin + math.ceil(math.prod(shape) / 4), MASK)
            address = Address(int(key[0]) & MASK, int(counter[-1]) & MASK if len(counter) > 1 else 0, begin, end)
        value = Value(values.digest([op_type, *address, *shape]), dtype, shape[1:] if drawer.per_example else shape)
        self._report(drawer, lambda _: (drawer.generator or self._keys, address, value))

    def _kernel(self, op: Op, owner: str, variant: str = "") -> Kernel:
        seeds = op.attribute("seed") or 0, op.attribute("seed2") or 0
        owner = owner if any(seeds) else "TensorFlow's global generator"
        kind = GeneratorKind.KERNEL if any(seeds) else GeneratorKind.GLOBAL
        kernel = Kernel(Generator(_FAMILY, owner, self._origin(any(seeds), str(seeds)), variant, kind), seeds)
        self._kernels.add(kernel)
        return kernel

    def _stateful(self, op: Op) -> None:
        drawer = self._drawer(op.type)
        kernels: dict[object, Kernel] = {} if op.traced else self._eager_kernels
        attributes = op.type, *map(str, op.attributes)

        def kernel_of(call: Call) -> Kernel:
            key = call.variant if op.traced else attributes
            if key not in kernels:
                if len(kernels) > _MOST_EAGER_KERNELS:
                    del kernels[next(iter(kernels))]
                kernels[key] = self._kernel(op, *(("graph kernel", call.variant) if op.traced else ("eager kernel",)))
            return kernels[key]

        def report(array: Any) -> None:
            drawn, walk = Drawn(op.type, np.asarray(array)), self._datasets.walks

            def locate(call: Call) -> tuple[Generator, Address, object]:
                kernel = kernel_of(call)
                return kernel.generator, self._streams.address(kernel, drawn, walk), drawn.result

            self._report(drawer, locate)

        def untapped(loop: Site | None) -> None:
            def locate(call: Call) -> tuple[Generator, Address, object]:
                return kernel_of(call).generator, Address(), Value(0, op.outputs[0].dtype.name, (0,))

            self._recorder.gap("the values of some draws in tf.while_loop", "recording them would order the iterations")
            self._graphs.tap([], lambda: self._report(drawer, locate, loop))

        if op.traced:
            self._graphs.tap(op.outputs[:1], report)
            self._loops.note(op.outputs[0].op, untapped)
        else:
            report(tensors.on_host(op.outputs[0]))

    def _site(self, drawer: _Drawer, call: Call) -> Site:
        site = self._staging.site(drawer.place, call)
        return site.with_role(SiteRole.SPLIT) if drawer.place.op == "split" else site

    def _report(
        self, drawer: _Drawer, locate: Callable[[Call], tuple[Generator, Address, object]], loop: Site | None = None
    ) -> None:
        recorder, staging, stage = self._recorder, self._staging, drawer.stage

        def in_call(call: Call) -> None:
            generator, address, drawn = locate(call)
            site = self._site(drawer, call)
            caller = loop or (recorder.sites.at("call", call.frames) if call.frames else 0)
            recorder.generators.draw(generator, site, address, drawn, drawer.purpose, caller=caller)
            call.seen.append(drawn.digest if isinstance(drawn, Value) else values.digest(drawn))

        def in_dataset(stage: Stage, trained_on: bool) -> None:
            generator, address, drawn = locate(stage.call)
            site = self._site(drawer, stage.call)
            # A dataset runs ahead of the steps, and its calls may overlap.
            self._counts[site] += 1
            identity = combine(site.key, self._counts[site] if drawer.has_state else values.digest(drawn))
            caller = loop or (stage.site if drawer.has_state else 0)
            fields = {
                "identity": identity,
                "caller": caller,
                "redraw": Redraw.NONE if trained_on else Redraw.UNTRAINED,
                "evaluation": False,
            }
            recorder.generators.draw(generator, site, address, drawn, drawer.purpose, **fields)

        if stage:
            self._datasets.hold(functools.partial(in_dataset, stage))
        else:
            staging.report(drawer.order, in_call)
