"""Observes tf.data: the functions that a dataset runs, and the batches that it yields.

A *walk* is one iteration over a dataset. Programs walk a dataset to train, but also to inspect it, to adapt a layer or
to validate, and each walk repeats its seeded draws. Only repeats in training are faults. So batches and draws are held
back until it is known what follows them: an update means that they were trained on, and another walk means that they
were not.
"""

import collections
import functools
import itertools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.autograph import operators
from tensorflow.python.autograph.impl import api
from tensorflow.python.data.ops import iterator_ops, structured_function

from samebits.adapters.tensorflow import releases, tensors
from samebits.adapters.tensorflow.graphs import Graphs
from samebits.adapters.tensorflow.releases import debug_mode
from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import GapKind, OpKind, SiteRole, Value
from samebits.recorder.sites import Site
from samebits.recorder.staging import Call, Staging

_WHAT = "tf.data"
_MOST_WAITING = 100_000


class Stage(NamedTuple):
    """A function that a dataset runs."""

    call: Call
    site: Site  # its op name says whether calls may run in parallel


class _Thread(threading.local):
    def __init__(self) -> None:
        self.stage: Stage | None = None
        self.parallel = False
        self.in_loop = False


class _Epoch:
    def __init__(self, source: Site, number: int, shuffled: bool, batched: bool) -> None:
        self.source, self.number, self.shuffled, self.batched = source, number, shuffled, batched
        self.indices = itertools.count()
        self.unordered_at: Site | None = None  # a map with deterministic=False


def _chain(dataset: Any) -> list[Any]:
    """The dataset and its inputs, back to the source."""
    inputs = dataset._inputs()
    return [dataset, *(_chain(inputs[0]) if inputs else ())]


def _shuffle_in(chain: list[Any]) -> Any:
    """The chain's shuffle, if any. One with a fixed order before take, skip or shard only splits the data."""
    cut = False
    for dataset in chain:
        cut = cut or type(dataset).__name__.lstrip("_") in ("TakeDataset", "SkipDataset", "ShardDataset")
        if isinstance(dataset, releases.ShuffleDataset) and (dataset._reshuffle_each_iteration or not cut):
            return dataset
    return None


class Datasets:
    def __init__(self, recorder: Recorder, staging: Staging, graphs: Graphs) -> None:
        self._recorder, self._staging, self._graphs = recorder, staging, graphs
        self.thread = _Thread()
        self.walks = 0
        self._epochs: collections.Counter[Site] = collections.Counter()
        self._passed: tuple[_Epoch, Site] | None = None  # the epoch of the iterator that the running graph was given
        # Callbacks that write the held events. Each takes whether its data was trained on.
        self._waiting: collections.deque[Callable[[bool], None]] = collections.deque()
        self._idle: list[Callable[[bool], None]] = []

    def install(self) -> None:
        recorder, iterator = self._recorder, iterator_ops.OwnedIterator
        for name in ("map", "interleave"):
            wrap(tf.data.Dataset, name, functools.partial(self._map, name))
        wrap(structured_function.StructuredFunctionWrapper, "__init__", self._trace_stage)
        recorder.observe(tf.data.Dataset, "__init__", _WHAT, self._made)
        wrap(iterator, "_create_iterator", self._begin_walk)
        recorder.observe(iterator, "_next_internal", _WHAT, self._yielded)
        recorder.observe(iterator, "get_next_as_optional", _WHAT, self._maybe_yielded)
        recorder.observe(tf.data.Dataset, "reduce", _WHAT, self._reduced)
        wrap(operators, "for_stmt", self._loop)
        self._graphs.on_complete.append(self._tap_frozen_draws)
        recorder.steps.on_training.append(lambda: self._release(idle_too=False))
        recorder.on_finish.append(self._finish)

    def hold(self, record: Callable[[bool], None]) -> None:
        """Holds an event back until its use is known. Any thread may call this."""
        self._waiting.append(record)

    def _set_aside(self) -> None:
        self._idle += [self._waiting.popleft() for _ in range(len(self._waiting))]

    def _release(self, idle_too: bool) -> None:
        idle, self._idle = self._idle, []
        for record in idle:
            record(idle_too)
        for _ in range(len(self._waiting)):
            self._waiting.popleft()(True)

    def _finish(self) -> None:
        self._set_aside()
        self._release(idle_too=self._recorder.steps.current < 1)

    def _made(self, _: None, dataset: Any, *args: Any, **kwargs: Any) -> None:
        dataset.__dict__["_samebits"] = self._recorder.sites.here("Dataset")

    def _map(self, name: str, original: Function, dataset: Any, map_func: Any, *args: Any, **kwargs: Any) -> Any:
        calls = kwargs.get("num_parallel_calls", args[0] if args and name == "map" else None)
        outer, self.thread.parallel = (
            self.thread.parallel,
            calls is not None and not (isinstance(calls, int) and calls == 1),
        )
        # Only the user's own maps run eagerly, as when they debug. Those inside Keras stay graphs.
        eager = self._recorder.settings.eager and name == "map" and sites.caller() is sites.Owner.USER
        was_eager = debug_mode.DEBUG_MODE
        debug_mode.DEBUG_MODE = was_eager or (eager and tf.executing_eagerly())
        try:
            mapped = original(dataset, self._run_eagerly(map_func) if eager else map_func, *args, **kwargs)
        finally:
            self.thread.parallel, debug_mode.DEBUG_MODE = outer, was_eager
        if calls is not None and kwargs.get("deterministic") is False:
            mapped.__dict__["_samebits_unordered"] = self._recorder.sites.here(name)
        return mapped

    def _stage(self) -> Stage:
        op, role = (
            ("parallel map", SiteRole.PARALLEL_MAP) if self.thread.parallel else ("dataset map", SiteRole.DATASET_MAP)
        )
        frames = self._staging.stack()
        return Stage(Call(frames), self._recorder.sites.at(op, frames).with_role(role))

    def _within(self, stage: Stage, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        outer, self.thread.stage = self.thread.stage, stage
        try:
            with self._staging.inside(stage.call):
                return function(*args, **kwargs)
        finally:
            self.thread.stage = outer

    def _run_eagerly(self, function: Function) -> Function:
        stage = self._stage()

        def run(*args: Any) -> Any:
            if not tf.executing_eagerly():  # TensorFlow still traces it once, for the type of its result
                return api.convert(recursive=True, user_requested=False)(function)(*args)
            return self._within(stage._replace(call=Call(self._staging.stack(), stage.call.frames)), function, *args)

        return run

    def _trace_stage(self, original: Function, /, *args: Any, **kwargs: Any) -> None:
        self._recorder.gap(
            "compiled code (tf.data)", "its draws and batches are recorded, but not its other ops", GapKind.COMPILED
        )
        with self._staging.freezing():
            self._within(self._stage(), original, *args, **kwargs)

    def _tap_frozen_draws(self, _: Any) -> None:
        stage, collected = self.thread.stage, self._recorder.context.frozen_draws
        if not stage or not collected:
            return
        frozen, collected[:] = list(collected), []

        def record(trained_on: bool) -> None:
            for fields in frozen:
                self._recorder.generators.emit(fields, frozen=True, caller=stage.site, evaluation=not trained_on)

        self._graphs.tap([], lambda: self.hold(record))

    def _begin_epoch(self, dataset: Any, here: Site) -> _Epoch:
        self.walks += 1
        chain = _chain(dataset)
        shuffle = _shuffle_in(chain)
        source = (dataset if shuffle is None else shuffle).__dict__.get("_samebits") or here
        batched = any("Batch" in type(one).__name__ or "FlatMap" in type(one).__name__ for one in chain)
        epoch = _Epoch(source, self._epochs[source], shuffle is not None, batched)
        epoch.unordered_at = next(filter(None, (one.__dict__.get("_samebits_unordered") for one in chain)), None)
        self._epochs[source] += 1
        return epoch

    def _begin_walk(self, original: Function, iterator: Any, dataset: Any) -> Any:
        with self._recorder.guard(_WHAT):
            if tf.executing_eagerly():
                self._set_aside()
                iterator._samebits = self._begin_epoch(dataset, self._recorder.sites.here("Dataset"))
        return original(iterator, dataset)

    def _loop(self, original: Function, items: Any, test: Any, body: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Taps the batches of a `for` loop over a dataset that AutoGraph converts, which makes no Python iterator."""
        if tf.executing_eagerly() or not isinstance(items, tf.data.Dataset):
            return original(items, test, body, *args, **kwargs)
        site, made_at = self._recorder.sites.here("batch"), self._recorder.sites.here("Dataset")
        running: list[_Epoch] = []

        def report(*arrays: Any) -> None:
            if not running:
                running.append(self._begin_epoch(items, made_at))
            self._hold_batch(running[0], site, list(arrays))

        def look_and_run(element: object) -> Any:
            with self._recorder.guard(_WHAT):
                self._graphs.tap(tensors.leaves(element), report)
            return body(element)

        self._graphs.tap([], running.clear)  # runs after the rest of its graph, and so ends the epoch
        outer, self.thread.in_loop = self.thread.in_loop, True
        try:
            return original(items, test, look_and_run, *args, **kwargs)
        finally:
            self.thread.in_loop = outer

    def note_arguments(self, arguments: object) -> None:
        iterators = [one for one in tf.nest.flatten(arguments) if isinstance(one, iterator_ops.OwnedIterator)]
        epoch = getattr(iterators[0], "_samebits", None) if len(iterators) == 1 else None
        self._passed = (epoch, self._recorder.sites.here("batch")) if epoch else None

    def _reduced(self, *args: Any, **kwargs: Any) -> None:
        if not self.thread.in_loop:
            self._unseen()

    def _unseen(self) -> None:
        self._recorder.gap("some batches of tf.data", "a graph makes its own iterator, or is given several")

    def _maybe_yielded(self, optional: Any, iterator: Any) -> None:
        def look() -> int:
            self._yielded(optional.get_value(), iterator)
            return 0

        if not tf.executing_eagerly():
            self._graphs.current().taps.append(lambda: tf.cond(optional.has_value(), look, lambda: 0))
        elif optional.has_value():
            look()

    def _yielded(self, element: object, iterator: Any) -> None:
        known, parts = getattr(iterator, "_samebits", None), tensors.leaves(element)
        site = self._recorder.sites.here("batch")

        def report(*arrays: Any) -> None:
            source = (known, site) if known else self._passed
            if source:
                self._hold_batch(source[0], source[1], list(arrays))
            else:
                self._unseen()

        if not tf.executing_eagerly():
            self._graphs.tap(parts, report)
            return
        report(*parts)
        if len(self._waiting) + len(self._idle) > _MOST_WAITING:
            self._finish()

    def _hold_batch(self, epoch: _Epoch, site: Site, parts: list[Any]) -> None:
        digest = values.digest(parts)
        fields = {
            "site": site,
            "source": epoch.source,
            "loader": epoch.source.id,
            "epoch": epoch.number,
            "index": next(epoch.indices),
            "digest": digest,
            "rows": values.rows(parts) if epoch.batched else [digest],
            "shuffled": epoch.shuffled,
        }

        def record(trained_on: bool) -> None:
            recorder = self._recorder
            if arrival := epoch.unordered_at:
                recorder.trace.op(arrival, recorder.identity(arrival), [], Value(digest), OpKind.ARRIVAL)
            recorder.trace.emit("batch", evaluation=not trained_on, **fields)

        self.hold(record)
        if self._passed:
            self._staging.report(0, lambda call: call.seen.append(digest))
