"""A primitive that hands keys to the recorder whenever it runs, under any transformation."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax._src import core, debugging
from jax._src.interpreters import batching, mlir, partial_eval

from samebits.adapters.jax import lanes
from samebits.recorder.sites import Site

# It is given the keys, with a leading axis for each vmap over them, and the vmap or scan that shares them, if any.
Report = Callable[[Any, Site | None], None]


def _report(keys: Any, *, report: Report, shared_by: Site | None) -> list[Any]:
    report(np.array(keys), shared_by)
    return []


def _stage(keys: Any, **params: Any) -> list[Any]:
    jax.debug.callback(functools.partial(_report, **params), keys)
    return []


def _batch(axis: Any, operands: Any, dimensions: Any, *, report: Report, shared_by: Site | None) -> Any:
    """Unlike a callback's rule, this makes one call for all lanes, and is asked even if the key has no lanes."""
    (keys,), (dimension,) = operands, dimensions
    if dimension is not None:
        keys = jax.numpy.moveaxis(keys, dimension, 0)
    elif axis.size > 1:
        shared_by = shared_by or lanes.vmap_of(axis)
    return _tap.bind(keys, report=report, shared_by=shared_by), []


def _evaluate_partially(trace: Any, keys: Any, *, report: Report, shared_by: Site | None) -> Any:
    if trace.to_jaxpr_tracer(keys).is_known():
        shared_by = shared_by or lanes.hoisting_scan()
    return trace.default_process_primitive(_tap, [keys], {"report": report, "shared_by": shared_by})


# A primitive of its own also runs just once under jax.checkpoint, where a callback would run again.
_tap = core.Primitive("samebits_tap")
_tap.multiple_results = True
_tap.def_impl(_report)
_tap.def_effectful_abstract_eval(lambda *args, **params: ([], {debugging.debug_effect}))
mlir.register_lowering(_tap, mlir.lower_fun(_stage, multiple_results=True), cacheable=False)
batching.fancy_primitive_batchers[_tap] = _batch
partial_eval.custom_partial_eval_rules[_tap] = _evaluate_partially


def tap(keys: Any, report: Report) -> None:
    _tap.bind(keys, report=report, shared_by=None)
