"""Records the seeds and draws of TensorFlow: stateful ops, stateless ops, tf.random.Generator and datasets' seeds.

Each draw needs an address, which says what part of a Philox stream it read. A stateless op's key and counter are
inputs, so its address is exact. A stateful op, such as tf.random.normal, hides its counter in its kernel, so kernels.py
infers the address from the values.

A draw is seen in two stages. When its op is traced or runs eagerly, `_drawer` notes where in the program it is. Each
execution then reports its keys or values, through a tap in a graph (see graphs.py) and directly in eager code. Reports
become events when the outermost call returns. Those from a dataset's functions wait until it is known whether they were
trained on (see datasets.py).

An op callback cannot replace a result. So to perturb a draw in a replay, `_sample` wraps the Python function that runs
the op.
"""

import collections
import functools
import math
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.data.util import random_seed
from tensorflow.python.eager import context

from samebits.adapters import keras
from samebits.adapters.tensorflow import baked, perturbing, samplers, tensors
from samebits.adapters.tensorflow.datasets import Datasets, Stage
from samebits.adapters.tensorflow.graphs import Graphs, Op
from samebits.adapters.tensorflow.kernels import Drawn, Kernel, Streams, start_of
from samebits.adapters.tensorflow.loops import Loops
from samebits.adapters.tensorflow.pinning import Pinning
from samebits.adapters.tensorflow.releases import record
from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.generators import RESTORED, Generator, Origin
from samebits.recorder.handles import Slot
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import MASK, Address, GeneratorKind, Purpose, Redraw, SeedSource, SiteRole, Value, combine
from samebits.recorder.sites import Site
from samebits.recorder.staging import Call, Place, Staging

_WHAT = "draws of TensorFlow"
_FAMILY = "tensorflow"
_PLUMBING = tuple(
    os.sep + name for name in ("util", "autograph", "polymorphic_function", "def_function", "traceback_utils")
)
_RANDOM_MODULES = ("random_ops.py", "random.py")
_SEEDERS = ("split", "fold_in", "make_seeds")
_MOST_EAGER_KERNELS = 4096


def _read_by(op_type: str, *arrays: Any) -> int:
    """A digest that tells one execution of a draw from another: of its key and counter, or of its first values."""
    if op_type in samplers.STATEFUL:
        return start_of(op_type, np.asarray(arrays[0]))
    return combine(*[int(word) & MASK for array in arrays for word in np.asarray(array).flat])


class _Drawer(NamedTuple):
    """What is known of a draw when its op is made: where it is in the program, and what it is for."""

    place: Place
    purpose: Purpose
    order: int
    stage: Stage | None
    generator: Generator | None  # the tf.random.Generator that it draws from
    has_state: bool
    per_example: bool  # an augmentation layer, whose one draw has a flip or an offset for each image
    taped: bool  # it ran eagerly under a gradient tape
    slot: Slot | None  # None if a replay cannot replace its result
    events: list[dict[str, Any]]  # holds an eager draw's event, once that is recorded


class _Sampled(NamedTuple):
    """The op that a sampler's function has just run."""

    op: Op
    slot: Slot
    read: list[Any]  # the arguments for `_read_by`
    known: bool  # `read` holds values, not symbolic tensors


class _Thread(threading.local):
    def __init__(self) -> None:
        self.sampled: list[_Sampled] | None = None  # None outside a sampler's function


class Draws:
    def __init__(
        self, recorder: Recorder, staging: Staging, graphs: Graphs, datasets: Datasets, pinning: Pinning | None
    ) -> None:
        self._recorder, self._staging, self._graphs, self._datasets = recorder, staging, graphs, datasets
        self._pinning, self._thread = pinning, _Thread()
        self._loops = Loops(recorder, graphs)
        self._streams = Streams()
        self._global = Origin()
        self._keys = Generator(_FAMILY, "key", Origin(source=SeedSource.DERIVED), kind=GeneratorKind.KEY)
        self._generators: dict[int, Generator] = {}
        self.stateful_draws = 0  # how many were made in training since the global seed was set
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
        wrap(random_seed, "get_seed", self._seed_dataset)
        samplers.intercept([*samplers.STATEFUL, *samplers.stateless()], self._sample)

    def _seeded(self, _: None, runtime: object, seed: object) -> None:
        origin = self._global = self._recorder.generators.origin(seed)
        self._recorder.trace.emit("seed", site=origin.site, family=_FAMILY, seed=origin.seed, source=origin.source)
        self.stateful_draws = 0
        for kernel in list(self._kernels):
            kernel.offset = 0

    def _pick_op_seed(self, original: Function, runtime: object) -> Any:
        """Mutes TensorFlow's draw of an op seed from a private random.Random. The seed is recorded with its kernel."""
        self._recorder.context.muted += 1
        try:
            return original(runtime)
        finally:
            self._recorder.context.muted -= 1

    def _generator_made(self, _: None, made: object, /, *args: Any, **kwargs: Any) -> None:
        origin = RESTORED._replace(site=self._recorder.sites.here("seed"))
        for frame in sites.library_frames():
            if frame.f_code.co_name in ("from_seed", "from_non_deterministic_state"):
                origin = self._recorder.generators.origin(frame.f_locals.get("seed"), pinned=bool(self._pinning))
        self._generators[id(made)] = Generator(_FAMILY, "a tf.random.Generator", origin)

    def _generator_reset(self, _: None, generator: object, seed: object) -> None:
        self._recorder.generators.seeded(self._generators[id(generator)], self._recorder.generators.origin(seed))

    def _origin(self, seeded: bool, text: str, pinned: bool) -> Origin:
        if not seeded:
            return Origin(pinned=pinned)
        source = SeedSource.GIVEN if self._global.source is SeedSource.ENTROPY else self._global.source
        return self._global._replace(seed=text, source=source)

    def _seed_dataset(self, original: Function, seed: object) -> Any:
        seeds = original(seed)
        with self._recorder.guard(_WHAT):
            if (handle := self._dataset_seeded(seed)) in self._recorder.generators.perturbation.handles:
                with self._graphs.quiet():
                    return tf.bitwise.bitwise_xor(seeds[0], handle % 2**31 | 1), seeds[1]
        return seeds

    def _dataset_seeded(self, seed: object) -> int:
        """Records a dataset's seeds as one draw, and returns its handle."""
        generators = self._recorder.generators
        self._recorder.gap(
            "the draws of Dataset.shuffle and other random datasets",
            "only their seeds and what they yield are recorded",
        )
        seeded = seed is not None or self._global.source is not SeedSource.ENTROPY
        pinned = self._pinning is not None and self._pinning.pinned_latest_dataset()
        origin = generators.origin(seed) if isinstance(seed, int) else self._origin(seeded, self._global.seed, pinned)
        generator = Generator(_FAMILY, "TensorFlow's global generator", origin, kind=GeneratorKind.GLOBAL)
        site = self._recorder.sites.here("shuffle")
        handle = generators.handle(site)
        generators.draw(generator, site, Address(), Value(0, "int64", (2,)), Purpose.SEEDING, handle=handle)
        return handle

    def _sample(self, op_type: str, original: Function, arguments: samplers.Arguments) -> Any:
        """Runs a sampler's function, and perturbs its result if this replay asks for that.

        This has no guard on purpose: a replay that cannot perturb must fail, or the draw would seem not to matter.
        """
        thread, handles = self._thread, self._staging.handles
        sampled: list[_Sampled] = []
        outer, thread.sampled = thread.sampled, sampled
        try:
            result = original(**arguments)
        finally:
            thread.sampled = outer
        if not sampled or not handles.may_perturb(sampled[0].slot):
            return result
        op, slot, read, known = sampled[0]
        if not known and self._graphs.is_sealed():
            return result

        def salt_of(*arrays: Any) -> int:
            return handles.salt(slot, _read_by(op_type, *arrays))

        with self._graphs.quiet():
            salt = salt_of(*read) if known else perturbing.ask_in_graph(salt_of, read)
            if known and not salt:
                return result
            attempt = perturbing.redraw(op_type, op.inputs, original, arguments, salt)
            return perturbing.perturbed(result, attempt, salt, self._recorder.generators.perturbation.first_row_only)

    def _offer(self, op: Op, drawer: _Drawer, read: list[Any], known: bool) -> None:
        if drawer.slot and self._thread.sampled is not None:
            self._thread.sampled.append(_Sampled(op, drawer.slot, read, known))

    def _handle(self, drawer: _Drawer, read: int) -> int:
        """The handle of this execution. Call it while the draw runs, since it depends on the current call."""
        handles = self._staging.handles
        return handles.handle(drawer.slot, read, handles.current_call()) if drawer.slot else 0

    def _drawer(self, op: Op) -> _Drawer:
        op_type = op.type
        frames = list(sites.library_frames())
        called = [frame for frame in frames if not any(part in frame.f_code.co_filename for part in _PLUMBING)][-1]
        entry = sites.describe(called.f_code, called.f_code.co_firstlineno)
        # Keep the called function's frame if it says what the numbers are for, as random_flip_left_right does. That of
        # a plain sampler says nothing.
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
        has_state = op_type in samplers.STATEFUL or bool(generator or layer)
        order, per_example = next(self._staging.order), bool(layer and layer.augments)
        taped = tf.executing_eagerly() and record.could_possibly_record()
        slot, events = self._slot(place, stage), baked.follow_draw(op)
        return _Drawer(place, purpose, order, stage, generator, has_state, per_example, taped, slot, events)

    def _slot(self, place: Place, stage: Stage | None) -> Slot | None:
        if self._thread.sampled is None:
            return None
        handles, site = self._staging.handles, self._recorder.sites.at(place.op, place.frames)
        return handles.slot_apart(site) if stage else handles.slot(site)

    def _seen(self, op: Op) -> None:
        if op.type in samplers.STATEFUL:
            self._stateful(op)
        elif inputs := samplers.key_inputs(op.type):
            self._keyed(op, [op.inputs[position] for position in inputs.values()])
        elif op.type.startswith("Stateful") and op.type != "StatefulPartitionedCall":
            self._recorder.gap(f"draws of {op.type}", "the recorder does not know this op")
        else:
            return
        if not op.traced and not self._staging.thread.call:
            self._staging.drain()

    def _keyed(self, op: Op, keys: list[Any]) -> None:
        drawer, output = self._drawer(op), op.outputs[0]
        report = functools.partial(self._stateless, drawer, op.type, output.dtype.name)
        if op.traced and not tensors.is_making_variable():
            self._graphs.tap(lambda: [tf.shape(output), *keys], report)
            self._offer(op, drawer, keys, known=False)
            return
        # TensorFlow lifts an initializer out of the graph and runs it separately, without our taps. So its keys must be
        # known now.
        known = [tensors.constant_value(key) if op.traced else tensors.on_host(key) for key in keys]
        if output.shape.is_fully_defined() and all(key is not None for key in known):
            report(output.shape, *known)
            self._offer(op, drawer, known, known=True)
        else:
            self._recorder.gap("some initializers inside tf.function", "their seeds are not constants")

    def _stateless(self, drawer: _Drawer, op_type: str, dtype: str, sizes: Any, *keys: Any) -> None:
        shape = tuple(map(int, sizes))
        if len(keys) == 1:
            address = Address(values.digest(np.asarray(keys[0], np.int64)), 0, 0, 1)
        else:
            key, counter = keys
            begin = int(counter[0]) & MASK
            end = min(begin + math.ceil(math.prod(shape) / 4), MASK)
            address = Address(int(key[0]) & MASK, int(counter[-1]) & MASK if len(counter) > 1 else 0, begin, end)
        value = Value(values.digest([op_type, *address, *shape]), dtype, shape[1:] if drawer.per_example else shape)
        handle = self._handle(drawer, _read_by(op_type, *keys))
        self._report(drawer, lambda _: (drawer.generator or self._keys, address, value), handle)

    def _kernel(self, op: Op, owner: str, variant: str = "") -> Kernel:
        seeds = (0, 0) if op.pinned else (op.attribute("seed") or 0, op.attribute("seed2") or 0)
        owner = owner if any(seeds) else "TensorFlow's global generator"
        kind = GeneratorKind.KERNEL if any(seeds) else GeneratorKind.GLOBAL
        kernel = Kernel(
            Generator(_FAMILY, owner, self._origin(any(seeds), str(seeds), op.pinned), variant, kind), seeds
        )
        self._kernels.add(kernel)
        return kernel

    def _stateful(self, op: Op) -> None:
        drawer = self._drawer(op)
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
                self.stateful_draws += not drawer.stage and drawer.purpose is not Purpose.INITIALIZATION
                return kernel.generator, self._streams.address(kernel, drawn, walk), drawn.result

            self._report(drawer, locate, self._handle(drawer, drawn.start))

        def untapped(loop: Site | None) -> None:
            def locate(call: Call) -> tuple[Generator, Address, object]:
                return kernel_of(call).generator, Address(), Value(0, op.outputs[0].dtype.name, (0,))

            self._recorder.gap("the values of some draws in tf.while_loop", "recording them would order the iterations")
            self._graphs.tap([], lambda: self._report(drawer, locate, 0, loop))

        if op.traced:
            self._graphs.tap(op.outputs[:1], report)
            self._loops.note(op.outputs[0].op, untapped)
            self._offer(op, drawer, [op.outputs[0]], known=False)
        else:
            array = tensors.on_host(op.outputs[0])
            report(array)
            self._offer(op, drawer, [array], known=True)

    def _site(self, drawer: _Drawer, call: Call) -> Site:
        site = self._staging.site(drawer.place, call)
        return site.with_role(SiteRole.SPLIT) if drawer.place.op == "split" else site

    def _report(
        self,
        drawer: _Drawer,
        locate: Callable[[Call], tuple[Generator, Address, object]],
        handle: int,
        loop: Site | None = None,
    ) -> None:
        recorder, staging, stage = self._recorder, self._staging, drawer.stage

        def in_call(call: Call) -> None:
            generator, address, drawn = locate(call)
            site = self._site(drawer, call)
            caller = loop or (recorder.sites.at("call", call.frames) if call.frames else 0)
            gradients = call.trains or call.variant != "plain" or drawer.taped
            fields = {"caller": caller, "handle": handle, "no_gradients": not gradients}
            drawer.events[:] = [recorder.generators.draw(generator, site, address, drawn, drawer.purpose, **fields)]
            call.seen.append(drawn.digest if isinstance(drawn, Value) else values.digest(drawn))

        def in_dataset(stage: Stage, trained_on: bool) -> None:
            generator, address, drawn = locate(stage.call)
            site = self._site(drawer, stage.call)
            # A dataset runs ahead of the steps, and its calls may overlap, so the identity cannot depend on the step.
            self._counts[site] += 1
            identity = combine(site.key, self._counts[site] if drawer.has_state else values.digest(drawn))
            caller = loop or (stage.site if drawer.has_state else 0)
            fields = {
                "identity": identity,
                "caller": caller,
                "redraw": Redraw.NONE if trained_on else Redraw.UNTRAINED,
                "evaluation": False,
                "handle": handle,
                "no_gradients": True,
            }
            recorder.generators.draw(generator, site, address, drawn, drawer.purpose, **fields)

        if stage:
            self._datasets.hold(functools.partial(in_dataset, stage))
        else:
            staging.report(drawer.order, in_call)
