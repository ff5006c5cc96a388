"""The optimizers of Keras 3, Keras 2 and the libraries on top of them, which share no base class."""

import sys
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from samebits.adapters.keras import PACKAGES as KERAS_PACKAGES
from samebits.adapters.tensorflow import variables
from samebits.recorder import reach, sites
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap

_WHAT = "Keras' optimizers"

# Called with two functions: one makes the update, and the other then returns the variables that were updated.
Update = Callable[[Callable[[], Any], Callable[[], list[Any]]], Any]


def _counter(optimizer: Any) -> Any:
    """The optimizer's step counter, if it exists. Reading `iterations` would create it, and could hide a fault."""
    return vars(optimizer).get("_iterations")


class Optimizers:
    def __init__(self, recorder: Recorder, update: Update) -> None:
        self._recorder, self._update = recorder, update
        self._followed: weakref.WeakSet[type] = weakref.WeakSet()
        self._made: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def install(self) -> None:
        for package in KERAS_PACKAGES:
            self._recorder.after_import(package, _WHAT, self._follow_package)

    def state_of(self, weights: list[Any]) -> tuple[Any, list[Any]]:
        """The latest optimizer that has updated any of these weights, and the variables of all that have."""
        handles = {id(weight.handle) for weight in weights}
        found = [one for one in self._made.values() if handles & vars(one).get("_samebits", frozenset())]
        held = [reach.attributes(one).get(name) or [] for one in found for name in ("_variables", "_weights")]
        state = variables.unwrapped([list(one) for one in held] + [_counter(one) for one in found])
        return found[-1] if found else None, list({id(variable.handle): variable for variable in state}.values())

    def _follow_package(self, keras: ModuleType) -> None:
        if keras.backend.backend() != "tensorflow":
            return
        modules = [
            module
            for name, module in list(sys.modules.items())
            if name.startswith(keras.__name__ + ".") and "optimizer" in name
        ]
        classes = {found for module in modules for found in vars(module).values() if isinstance(found, type)}
        for cls in classes:
            if "apply_gradients" in vars(cls) and "__init__" in vars(cls):
                self._recorder.observe(cls, "__init__", _WHAT, self._add)

    def _add(self, _: None, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        self._recorder.steps.begin_training()
        self._made[id(optimizer)] = optimizer
        name, around = ("apply", self._apply) if hasattr(type(optimizer), "apply") else ("apply_gradients", self._pairs)
        for cls in type(optimizer).__mro__:
            code = getattr(vars(cls).get(name), "__code__", None)
            # The user's own overrides are left alone, since AutoGraph would not convert a wrapped one. They end by
            # calling the library's method anyway.
            if code and cls not in self._followed and sites.owners[code.co_filename] is not sites.Owner.USER:
                self._followed.add(cls)
                wrap(cls, name, around)

    def _updated(self, optimizer: Any, weights: object) -> list[Any]:
        found = variables.unwrapped(weights)
        vars(optimizer)["_samebits"] = frozenset(id(weight.handle) for weight in found)
        return found + variables.unwrapped([_counter(optimizer)])

    def _apply(self, original: Function, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._update(
            lambda: original(optimizer, *args, **kwargs),
            lambda: self._updated(optimizer, list(optimizer._trainable_variables)),
        )

    def _pairs(self, original: Function, optimizer: Any, /, grads_and_vars: Any, *args: Any, **kwargs: Any) -> Any:
        pairs = list(grads_and_vars)  # often a zip, which can be read only once
        return self._update(
            lambda: original(optimizer, pairs, *args, **kwargs),
            lambda: self._updated(optimizer, [weight for _, weight in pairs]),
        )
