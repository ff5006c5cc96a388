"""Pins what TensorFlow would seed from the system and, under `run --pin`, what the program seeds from the clock.

Setting a global seed would not do. A kernel with a seed restarts its stream in each pass over a dataset and in each
copy of a function, so the pinned program would repeat values that the unpinned one does not. Instead, an op without a
seed is replaced by its *twin*, the stateless op for the same distribution, with a new pinned seed at each execution.
"""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.data.util import random_seed
from tensorflow.python.eager import context
from tensorflow.python.framework import ops
from tensorflow.python.ops import gen_image_ops, gen_random_ops, stateful_random_ops
from tensorflow.python.ops import gen_stateless_random_ops as stateless

from samebits.adapters.tensorflow import releases, samplers, tensors
from samebits.adapters.tensorflow.graphs import Graphs, Op
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import philox

_FAMILY = "tensorflow"
_BITS = 63


def _with_samples_first(twin: Function, parameter: str) -> Function:
    """Adapts a twin's shape: the stateful op takes the shape of each parameter's samples, the twin the whole shape."""

    def run(shape: Any, **arguments: Any) -> Any:
        shape = tf.convert_to_tensor(shape)
        return twin(tf.concat([shape, tf.shape(arguments[parameter], shape.dtype)], 0), **arguments)

    return run


def _poisson(shape: Any, rate: Any, seed: Any, dtype: Any = tf.int64, name: Any = None) -> Any:
    return stateless.stateless_random_poisson(shape, seed, rate, dtype, name)


def _shuffle(value: Any, seed: Any, name: Any = None) -> Any:
    value = tf.convert_to_tensor(value)
    if value.shape.rank == 0:
        return value
    keys = stateless.stateless_random_uniform(tf.shape(value)[:1], seed, tf.float64)
    return tf.gather(value, tf.argsort(keys), name=name)


def _twins() -> dict[str, Function]:
    return {
        "RandomUniform": stateless.stateless_random_uniform,
        "RandomUniformInt": stateless.stateless_random_uniform_int,
        "RandomStandardNormal": stateless.stateless_random_normal,
        "TruncatedNormal": stateless.stateless_truncated_normal,
        "Multinomial": stateless.stateless_multinomial,
        "RandomShuffle": _shuffle,
        "RandomGamma": _with_samples_first(stateless.stateless_random_gamma_v2, "alpha"),
        "RandomPoissonV2": _with_samples_first(_poisson, "rate"),
        "SampleDistortedBoundingBoxV2": gen_image_ops.stateless_sample_distorted_bounding_box,
    }


class _SeedFeed:
    """Supplies a new seed for each execution of one op in a graph.

    A dataset may prefetch further in one run than in another before its iterator is dropped, so the count restarts with
    each pass. A seeded kernel beside the op, the *marker*, shows when a pass begins: it gives its first number again.
    Two passes that run at the same time get distinct seeds, but in the order in which they ask.
    """

    def __init__(self, key: int) -> None:
        self._key = key
        self._lock = threading.Lock()
        self._first: int | None = None
        self._passes = self._count = 0

    def next(self, marker: Any) -> Any:
        with self._lock:
            if self._first in (None, int(marker)):
                self._first, self._passes, self._count = int(marker), self._passes + 1, 0
            self._count += 1
            bits = philox(self._key, self._passes, self._count)
        return np.array([self._key, bits % 2**_BITS], np.int64)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.shuffling = False
        self.pinned_dataset = False


class Pinning:
    def __init__(self, recorder: Recorder, graphs: Graphs) -> None:
        self._entropy, self._graphs = recorder.entropy, graphs
        self._thread = _Thread()
        self._twins = _twins()
        self._seeded_integers = gen_random_ops.random_uniform_int

    def install(self) -> None:
        """Call this before the observers are installed, so that they see the seeds that the program gave."""
        samplers.intercept(samplers.STATEFUL, self._sample)
        wrap(stateful_random_ops, "non_deterministic_ints", self._generator_state)
        wrap(stateful_random_ops, "create_rng_state", self._seed_generator)
        wrap(context.Context, "_set_global_seed", self._set_seed)
        wrap(releases.ShuffleDataset, "__init__", self._make_shuffle)
        wrap(random_seed, "get_seed", self._seed_dataset)

    def pinned_latest_dataset(self) -> bool:
        return self._thread.pinned_dataset

    def _given(self, seed: object) -> object:
        return seed if seed is None else self._entropy.replace(seed, _FAMILY, 31)

    def _set_seed(self, original: Function, runtime: object, seed: object) -> Any:
        return original(runtime, self._given(seed))

    def _seed_generator(self, original: Function, seed: object, alg: object) -> Any:
        return original(self._given(seed), alg)

    def _fixed_seed(self) -> list[int]:
        return [self._entropy.seed(_FAMILY, _BITS), self._entropy.seed(_FAMILY, _BITS)]

    def _new_seeds(self) -> Callable[[], Any] | None:
        """Returns a function that makes a new seed for each execution, or None if the graph cannot call Python."""
        if tf.executing_eagerly() or (ops.inside_function() and tensors.is_making_variable()):
            return lambda: tf.constant(self._fixed_seed(), tf.int64)
        return self._fed_seed if ops.inside_function() and not self._graphs.is_sealed() else None

    def _fed_seed(self) -> Any:
        key = self._entropy.seed(_FAMILY, _BITS)
        low, high = tf.constant(0, tf.int64), tf.constant(2**62, tf.int64)
        marker = self._seeded_integers(tf.constant((), tf.int32), low, high, seed=1, seed2=key)
        return tf.ensure_shape(tf.numpy_function(_SeedFeed(key).next, [marker], tf.int64, name="samebits"), (2,))

    def _sample(self, op_type: str, original: Function, arguments: samplers.Arguments) -> Any:
        if arguments.get("seed") or arguments.get("seed2"):
            return original(**arguments)
        twin, new_seed = self._twins.get(op_type), self._new_seeds()
        if not new_seed or not (twin or tf.executing_eagerly()):
            return original(**arguments)
        rest = {name: value for name, value in arguments.items() if name not in ("seed", "seed2")}
        with self._graphs.quiet():
            if twin:
                result = twin(**rest, seed=new_seed())
            else:
                result = original(**rest, seed=1, seed2=self._entropy.seed(_FAMILY, _BITS))
        self._graphs.show(Op(op_type, (), (), tf.nest.flatten(result), not tf.executing_eagerly(), pinned=True))
        return result

    def _generator_state(self, _: Function, shape: Any, dtype: Any = tf.int64) -> Any:
        with self._graphs.quiet():
            return stateless.stateless_random_uniform_full_int(shape, tf.constant(self._fixed_seed(), tf.int64), dtype)

    def _make_shuffle(self, original: Function, /, *args: Any, **kwargs: Any) -> None:
        self._thread.shuffling = True
        try:
            original(*args, **kwargs)
        finally:
            self._thread.shuffling = False

    def _seed_dataset(self, original: Function, seed: object) -> Any:
        """Pins only a shuffle. With a seed, `Dataset.random` and similar datasets would repeat in each pass."""
        seeds = original(self._given(seed))
        global_seed = context.global_seed() if tf.executing_eagerly() else ops.get_default_graph().seed
        with self._graphs.quiet():
            new_seed = self._new_seeds() if self._thread.shuffling and seed is None and global_seed is None else None
            self._thread.pinned_dataset = new_seed is not None
            return tuple(tf.unstack(new_seed())) if new_seed else seeds
