"""Every variable that is alive, with the line that made it."""

import itertools
import sys
import weakref
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.ops import resource_variable_ops

from samebits.adapters.tensorflow import releases
from samebits.recorder import reach, sites
from samebits.recorder.core import Recorder
from samebits.recorder.sites import Site


class _Made(NamedTuple):
    variable: weakref.ref[Any]
    site: Site
    only_counts: bool


def unwrapped(structure: object) -> list[Any]:
    """The tf.Variables in a structure, including those that Keras 3 wraps in objects of its own."""
    found = [
        one if isinstance(one, tf.Variable) else getattr(one, "_value", None) for one in tf.nest.flatten(structure)
    ]
    return [one for one in found if isinstance(one, tf.Variable)]


def name_of(variable: Any) -> str:
    """The expression by which the program would reach the variable, or else TensorFlow's name for it."""
    held = itertools.chain(reach.held(), reach.held(scopes=[reach.variables(vars(sys.modules["__main__"]))]))
    paths = (path for path, found in held if found is variable)
    return next(paths, variable.name.removesuffix(":0")).removesuffix("._value")


class Variables:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._made: dict[int, _Made] = {}  # by the id of the handle, which a variable's wrappers share

    def install(self) -> None:
        for kind in (resource_variable_ops.ResourceVariable, releases.functions.UnliftedInitializerVariable):
            self._recorder.observe(kind, "__init__", "TensorFlow's variables", self._add)

    def _add(self, _: None, variable: Any, /, *args: Any, **kwargs: Any) -> None:
        key = id(variable.handle)
        if key not in self._made and not releases.is_symbolic(variable.handle):
            reference = weakref.ref(variable, lambda _: self._made.pop(key, None))
            owners = (type(frame.f_locals.get("self")) for frame in sites.library_frames())
            only_counts = any(hasattr(owner, "update_state") or owner is tf.train.Checkpoint for owner in owners)
            self._made[key] = _Made(reference, self._recorder.sites.here("Variable"), only_counts)

    def alive(self) -> list[Any]:
        """The variables that are alive, in the order in which they were made."""
        return [variable for made in list(self._made.values()) if (variable := made.variable()) is not None]

    def only_counts(self, variable: Any) -> bool:
        """Whether the variable belongs to a metric or counts the saves, so that training does not depend on it."""
        return self._made[id(variable.handle)].only_counts

    def made_at(self, variable: Any) -> Site:
        return self._made[id(variable.handle)].site
