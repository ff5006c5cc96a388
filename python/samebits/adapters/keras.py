"""Keras 2, and Keras 3 on any backend: the layer behind a draw, evaluation, and the weights that `fit` leaves."""

import os
import sys
import weakref
from typing import Any, NamedTuple

from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.settings import Pin
from samebits.recorder.sites import Frame
from samebits.recorder.staging import Frames, user_frames

PACKAGES = ("keras", "tf_keras")
_WHAT = "Keras"
_PUBLIC_UTILITIES = ("keras.utils", "keras._tf_keras.keras.utils")  # of Keras 3
_installed: set[str] = set()
_built_at: dict[int, tuple[type, Frames]] = {}  # by the id of a layer or its weight: its class, and where it was made


class LayerDraw(NamedTuple):
    name: str
    frames: Frames  # where the layer was made
    augments: bool


def drawing_layer() -> LayerDraw | None:
    """The layer whose code is drawing. The stack alone would blame `fit`, or the line that built the whole model."""
    for frame in sites.library_frames() if _built_at else ():
        owner = frame.f_locals.get("self") if f"keras{os.sep}" in frame.f_code.co_filename else None
        kind, frames = _built_at.get(id(owner), (object, ()))
        if frames:
            entry = Frame(kind.__module__, 0, kind.__name__, True)
            name = f"{kind.__name__}'s initializer" if is_initializing() else kind.__name__
            return LayerDraw(name, (entry, *frames), ".preprocessing." in kind.__module__)
    return None


def is_initializing() -> bool:
    return any("initializers" in frame.f_code.co_filename for frame in sites.library_frames())


def is_picking_seed() -> bool:
    """Whether a layer is picking its default seed. That happens only once anyway, so tracing freezes nothing."""
    return any(frame.f_code.co_name == "make_default_seed" for frame in sites.library_frames())


def _remember(owner: object, built: tuple[type, Frames]) -> None:
    if id(owner) not in _built_at:
        weakref.finalize(owner, _built_at.pop, id(owner), None)
    _built_at[id(owner)] = built


class _Keras:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._evaluating = 0  # shared by all threads, since datasets run on their own threads

    def install(self, keras: Any) -> None:
        recorder = self._recorder
        recorder.details[keras.__name__] = keras.__version__
        recorder.observe(keras.layers.Layer, "__init__", _WHAT, self._made)
        recorder.observe(keras.layers.Layer, "add_weight", _WHAT, self._weight_added)
        recorder.evaluation_tests.append(lambda: self._evaluating > 0)
        for name in ("evaluate", "predict", "test_on_batch", "predict_on_batch"):
            wrap(keras.Model, name, self._evaluate)
        if recorder.settings.pin is Pin.RUN:
            for module in _PUBLIC_UTILITIES if hasattr(keras, "ops") else ():
                recorder.after_import(module, _WHAT, lambda utils: wrap(utils, "set_random_seed", self._set_seed))
        if keras.backend.backend() not in ("tensorflow", "jax"):
            recorder.gap(f"the steps of Keras on {keras.backend.backend()}", "only the weights after fit are compared")
            recorder.observe(keras.Model, "fit", _WHAT, self._fitted)
        if keras.backend.backend() != "tensorflow":
            recorder.gap("the batches of Keras", "they are recorded only where they come from tf.data")

    def _set_seed(self, original: Function, seed: object) -> None:
        """Replaces a seed from the clock here too, since Keras keeps the seed and shuffles arrays with it."""
        original(seed if seed is None else self._recorder.entropy.replace(seed, "keras", 31))

    def _made(self, _: None, layer: Any, /, *args: Any, **kwargs: Any) -> None:
        if hasattr(type(layer), "fit"):  # a model draws nothing itself, though its `fit` may shuffle
            return
        _remember(layer, (type(layer), user_frames(self._recorder.sites.frames())))

    def _weight_added(self, weight: object, layer: object, /, *args: Any, **kwargs: Any) -> None:
        """Remembers the weight's layer: a model built by its first call initializes weights when no layer runs."""
        if built := _built_at.get(id(layer)):
            _remember(weight, built)

    def _evaluate(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        self._evaluating += 1
        try:
            return original(*args, **kwargs)
        finally:
            self._evaluating -= 1

    def _fitted(self, _: object, model: Any, /, *args: Any, **kwargs: Any) -> None:
        site = self._recorder.sites.here("fit")
        self._recorder.results.output(site, "the fitted weights", values.digest(model.get_weights()))


def install(recorder: Recorder) -> None:
    for package in set(PACKAGES) & sys.modules.keys() - _installed:
        if hasattr(sys.modules[package], "Model"):  # one of them may be in the middle of importing the other
            _installed.add(package)
            _Keras(recorder).install(sys.modules[package])
