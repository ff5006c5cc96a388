"""Tracks where one execution of a draw serves many: the lanes of a `jax.vmap`, and the iterations of a scan.

A *lane* is one element of the mapped axis.
"""

import threading
from typing import Any, NamedTuple

from jax._src import core
from jax._src.interpreters import batching
from jax._src.lax.control_flow import loops

from samebits.adapters.jax import arrays
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap, wrapped
from samebits.recorder.native import SiteRole
from samebits.recorder.sites import Site


class _Map(NamedTuple):
    site: Site
    lanes: int


class _Open(threading.local):
    def __init__(self) -> None:
        self.maps: dict[int, _Map] = {}  # by the id of the axis
        self.scan: Site | None = None


_open = _Open()


def vmap_of(axis: object) -> Site | None:
    found = _open.maps.get(id(axis))
    return found.site if found else None


def lane_counts() -> list[int]:
    """The sizes of the vmaps over examples that are being traced, the outermost first."""
    return [one.lanes for one in _open.maps.values()]


def hoisting_scan() -> Site | None:
    """The scan out of which JAX is now hoisting loop-invariant code, if any."""
    return _open.scan


def follow_hoisting(recorder: Recorder) -> None:
    def hoist(original: Function, /, *args: Any) -> Any:
        outer, _open.scan = _open.scan, recorder.sites.here("scan")
        try:
            return original(*args)
        finally:
            _open.scan = outer

    if hasattr(loops, "_scan_known_hoisting"):  # JAX 0.12.2 hoists nothing, so each iteration shows its key
        wrap(loops, "_scan_known_hoisting", hoist)


def marking(recorder: Recorder, function: Function) -> Function:
    """Wraps a vmap's function to note the map while it is traced.

    A map over float scalars alone is not noted: its lanes are the points of a sweep, which share noise on purpose.
    """

    def run(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        axis = None
        with recorder.guard("keys under jax.vmap"):
            trace = core.trace_ctx.trace
            mapped = [
                leaf
                for leaf in arrays.leaves((args, kwargs))
                if isinstance(leaf, batching.BatchTracer) and leaf._trace is trace
            ]
            if any(leaf.ndim or "float" not in str(leaf.dtype) for leaf in mapped):
                axis = id(trace.axis_data)
                _open.maps[axis] = _Map(recorder.sites.here("vmap").with_role(SiteRole.LANES), trace.axis_data.size)
        try:
            return original(*args, **kwargs)
        finally:
            _open.maps.pop(axis or 0, None)

    return wrapped(function, run) if callable(function) else function
