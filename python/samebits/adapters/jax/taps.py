"""The *tap*: a JAX primitive that passes keys to the recorder whenever it runs, under any transformation.

It has no results and changes no value. It lowers to jax.debug.callback, but a plain callback would not do:

- Under vmap a callback runs once for each lane, and cannot tell that all lanes share one key. Our batching rule makes
  one call for all lanes, and names the vmap if the key is not mapped.
- JAX may hoist a loop-invariant draw out of a scan, so that it runs once. Our partial evaluation rule names the scan.
- Under jax.checkpoint a callback runs again in the backward pass, which would look like a reused key.

A tap may run on XLA's threads and in any order, so `report` should only queue what it saw (see recorder/staging.py).
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax._src import core, debugging
from jax._src.interpreters import batching, mlir, partial_eval

from samebits.adapters.jax import lanes
from samebits.recorder.sites import Site

# Takes the keys, with a leading axis for each vmap over them, and the vmap or scan that shares them, if any.
Report = Callable[[Any, Site | None], None]


def _report(keys: Any, *, report: Report, shared_by: Site | None) -> list[Any]:
    report(np.array(keys), shared_by)
    return []


def _stage(keys: Any, **params: Any) -> list[Any]:
    jax.debug.callback(functools.partial(_report, **params), keys)
    return []


def _batch(axis: Any, operands: Any, dimensions: Any, *, report: Report, shared_by: Site | None) -> Any:
    """The vmap rule. It makes one call for all lanes, and JAX applies it even if the key is not mapped."""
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


_tap = core.Primitive("samebits_tap")
_tap.multiple_results = True
_tap.def_impl(_report)
_tap.def_effectful_abstract_eval(lambda *args, **params: ([], {debugging.debug_effect}))
mlir.register_lowering(_tap, mlir.lower_fun(_stage, multiple_results=True), cacheable=False)
batching.fancy_primitive_batchers[_tap] = _batch
partial_eval.custom_partial_eval_rules[_tap] = _evaluate_partially


def tap(keys: Any, report: Report) -> None:
    _tap.bind(keys, report=report, shared_by=None)
