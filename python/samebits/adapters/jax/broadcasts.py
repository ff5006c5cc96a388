"""Finds suspect broadcasts in the arithmetic operators on traced values, inside a function that is differentiated."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
from jax._src import core

from samebits.recorder import crossings, sites
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.sites import Site

_WHAT = "broadcasts in JAX"
_OPERATORS = ("add", "sub", "mul", "truediv")


class _Loss(threading.local):
    def __init__(self) -> None:
        self.site: Site | None = None
        self.widened: dict[int, tuple[Any, Any]] = {}  # by id: an array with a new axis, and the one that it came from


def _is_trainable(array: Any) -> bool:
    """Whether the array carries a gradient. Assumed for a jitted function that is differentiated from outside."""
    while isinstance(array, core.Tracer) and hasattr(array, "batch_dim"):
        array = array.val
    return isinstance(array, core.Tracer) and (hasattr(array, "primal") or not hasattr(core.trace_ctx.trace, "tag"))


class Broadcasts:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._loss = _Loss()
        self._reported: set[Site] = set()

    def install(self) -> None:
        for name in _OPERATORS:
            for method in (f"__{name}__", f"__r{name}__"):
                wrap(core.Tracer, method, functools.partial(self._operate, name))
        wrap(core.Tracer, "__getitem__", self._reshape)
        wrap(core.Tracer, "reshape", self._reshape)
        wrap(jax.numpy, "expand_dims", self._reshape)

    @contextmanager
    def in_loss(self) -> Iterator[None]:
        loss = self._loss
        outer = loss.site, loss.widened
        loss.site, loss.widened = self._recorder.sites.here("grad"), {}
        try:
            yield
        finally:
            loss.site, loss.widened = outer

    def _reshape(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if self._loss.site and args and getattr(result, "ndim", 0) > getattr(args[0], "ndim", 0):
            self._loss.widened[id(result)] = result, args[0]
        return result

    def _operate(self, name: str, original: Function, left: Any, right: Any) -> Any:
        loss = self._loss
        result = original(left, right)
        if not loss.site or result is NotImplemented:
            return result
        with self._recorder.guard(_WHAT):
            widened = [loss.widened.get(id(one)) for one in (left, right)]
            shapes = left.shape, getattr(right, "shape", ())
            if not crossings.may_cross(*shapes):
                if origin := widened[0] or widened[1]:
                    loss.widened[id(result)] = result, origin[1]
            elif sites.caller() is sites.Owner.USER and (site := self._recorder.sites.here(name)) not in self._reported:
                self._reported.add(site)
                operands = [
                    crossings.Operand(shape, _is_trainable(one), bool(wide))
                    for one, shape, wide in zip((left, right), shapes, widened, strict=True)
                ]
                first, second = (wide[1] if wide else one for one, wide in zip((left, right), widened, strict=True))
                crossings.record(self._recorder, site, loss.site, operands, first is second)
        return result
