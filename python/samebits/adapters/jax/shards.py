"""Works out which shards of a `shard_map` hold different examples, and so need different noise.

Along an axis that splits only the model, the shards hold the same examples and must draw alike.
"""

import threading
from typing import Any, NamedTuple

import jax
from jax._src import shard_map

from samebits.adapters.jax import lanes
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap, wrapped


class _Operand(NamedTuple):
    shape: tuple[int, ...]  # within one shard
    split_by: tuple[Any, ...]  # for each dimension, the mesh axes that split it


class _Open(threading.local):
    def __init__(self) -> None:
        self.operands: list[_Operand] = []


_open = _Open()


def _operands(specs: Any, args: tuple[Any, ...]) -> list[_Operand]:
    found: list[_Operand] = []

    def add(spec: Any, tree: Any) -> None:
        if isinstance(spec, jax.sharding.PartitionSpec):
            found.extend(_Operand(jax.numpy.shape(leaf), tuple(spec)) for leaf in jax.tree.leaves(tree))

    jax.tree.map(add, specs, args, is_leaf=lambda spec: spec is None)
    return found


def follow(recorder: Recorder) -> None:
    def make(original: Function, function: Any, /, *, in_specs: Any, **options: Any) -> Any:
        def run(body: Function, /, *args: Any) -> Any:
            outer = _open.operands
            with recorder.guard("the operands of jax.shard_map"):
                _open.operands = _operands(in_specs, args)
            try:
                return body(*args)
            finally:
                _open.operands = outer

        return original(wrapped(function, run) if callable(function) else function, in_specs=in_specs, **options)

    wrap(shard_map, "_shard_map", make)


def _axes_of_examples(shape: tuple[int, ...]) -> list[Any] | None:
    """The mesh axes along which a draw's examples differ, or None if that is unknown.

    The draw is matched with the operands of its own shape, or else with those that have as many rows.
    """
    shape = (*lanes.lane_counts(), *shape)
    if alike := [one.split_by for one in _open.operands if one.shape == shape]:
        return list(jax.tree.leaves(alike))
    return jax.tree.leaves([one.split_by[:1] for one in _open.operands if one.shape[:1] == shape[:1]]) or None


def position(shape: tuple[int, ...]) -> tuple[Any, Any] | None:
    """Inside a `shard_map`: the index of this shard, and its index among the shards that hold the same examples."""
    axes = tuple(jax.sharding.get_abstract_mesh().manual_axes)
    if not axes:
        return None
    of_examples = _axes_of_examples(shape)
    others = () if of_examples is None else tuple(axis for axis in axes if axis not in of_examples)
    return jax.lax.axis_index(axes), jax.lax.axis_index(others) if others else 0
