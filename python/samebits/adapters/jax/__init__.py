"""JAX. Each part is installed on its own, so that a private hook that has gone costs only that part."""

import jax

from samebits.adapters import keras
from samebits.adapters.jax import arrays
from samebits.adapters.jax.broadcasts import Broadcasts
from samebits.adapters.jax.calls import Calls
from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.settings import Level
from samebits.recorder.staging import Staging


def install(recorder: Recorder) -> None:
    sites.library_markers.append(jax.__path__[0] + "/")
    sites.owners.clear()
    values.register_array(jax.Array, arrays.Arrays())
    recorder.details["jax"] = jax.__version__
    staging = Staging(recorder, lambda: arrays.is_tracing() and not keras.is_picking_seed())
    broadcasts = Broadcasts(recorder)
    with recorder.guard("JAX's transformations"):
        Calls(recorder, staging, broadcasts).install()
    if recorder.settings.level >= Level.DRAWS:
        with recorder.guard("draws of JAX"):
            from samebits.adapters.jax.draws import Draws

            Draws(recorder, staging).install()
    if recorder.settings.level >= Level.OPS:
        with recorder.guard("broadcasts in JAX"):
            broadcasts.install()
