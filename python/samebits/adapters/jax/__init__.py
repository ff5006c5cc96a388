"""The adapter for JAX.

Each part is installed under a guard of its own, so a private hook that a release has removed disables only that part.
"""

from typing import Any

import jax
import numpy as np

from samebits.adapters import keras
from samebits.adapters.jax import arrays
from samebits.adapters.jax.broadcasts import Broadcasts
from samebits.adapters.jax.calls import Calls
from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.settings import Level, Pin
from samebits.recorder.staging import Staging


def _replace_clock_seeds(recorder: Recorder) -> None:
    def make_key(original: Function, /, seed: Any, **options: Any) -> Any:
        if isinstance(seed, int | np.integer):
            seed = type(seed)(recorder.entropy.replace(int(seed), "jax", 31))  # type: ignore[call-overload]
        return original(seed, **options)

    for name in ("key", "PRNGKey"):
        wrap(jax.random, name, make_key)


def install(recorder: Recorder) -> None:
    sites.library_markers.append(jax.__path__[0] + "/")
    sites.owners.clear()
    values.register_array(jax.Array, arrays.Arrays())
    recorder.details["jax"] = jax.__version__
    staging = Staging(recorder, lambda: arrays.is_tracing() and not keras.is_picking_seed())
    broadcasts = Broadcasts(recorder)
    with recorder.guard("JAX's transformations"):
        Calls(recorder, staging, broadcasts).install()
    if recorder.settings.pin is Pin.RUN:
        with recorder.guard("the pinning of JAX's keys"):
            _replace_clock_seeds(recorder)
    if recorder.settings.level >= Level.DRAWS:
        with recorder.guard("draws of JAX"):
            from samebits.adapters.jax.draws import Draws

            Draws(recorder, staging).install()
    if recorder.settings.level >= Level.OPS:
        with recorder.guard("broadcasts in JAX"):
            broadcasts.install()
