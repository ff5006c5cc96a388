"""One adapter per library: a module with `install(recorder)`, imported once the program has imported the library.

An adapter wraps the library's functions and reports what it sees to the Recorder. It never judges, never changes a
result, and never lets a failure of its own reach the program.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

from samebits.recorder.settings import Level, Settings


class Adapter(NamedTuple):
    library: str  # the module to wait for
    module: str
    what: str  # listed under "not checked" if the adapter no longer fits the library
    level: Level = Level.RESULTS  # the lowest --record level that needs it
    prepare: Callable[[Settings], None] | None = None  # for what must be set before the library is imported


def _prepare_jax(settings: Settings) -> None:
    if settings.threads:
        os.environ["PJRT_NPROC"] = settings.threads
    if settings.only_cpu:
        os.environ["JAX_PLATFORMS"] = "cpu"


# joblib and Ray each bundle their own copy of cloudpickle.
CLOUDPICKLES = ("cloudpickle.cloudpickle", "joblib.externals.cloudpickle.cloudpickle", "ray.cloudpickle.cloudpickle")

ADAPTERS = (
    Adapter("sys", "host.gauges", "readings of the clock"),
    Adapter("sys", "host.names", "temporary names"),
    Adapter("sys", "host.output", "printed results"),
    Adapter("sys", "host.files", "files"),
    Adapter("sys", "host.saved", "saved results"),
    Adapter("sys", "host.arrivals", "listing and completion order"),
    Adapter("sys", "host.statements", "the order of lists and dictionaries", Level.OPS),
    Adapter("random", "stdlib_random", "draws of the random module"),
    Adapter("sys", "host.system_entropy", "entropy from the system"),
    Adapter("numpy", "numpy_arrays", "NumPy arrays"),
    Adapter("numpy.random", "numpy_random", "draws of NumPy"),
    Adapter("pandas", "pandas_tables", "pandas tables"),
    Adapter("scipy.sparse", "sparse_matrices", "sparse matrices"),
    *(Adapter(copy, "pickled_functions", "functions that are sent to workers") for copy in CLOUDPICKLES),
    Adapter("sys", "shared_arrays", "arrays that workers share", Level.DRAWS),
    Adapter("scipy", "scipy", "calls of SciPy"),
    Adapter("numba._helperlib", "numba", "draws of Numba"),
    Adapter("xgboost", "xgboost", "XGBoost"),
    Adapter("lightgbm", "lightgbm", "LightGBM"),
    Adapter("sklearn.base", "sklearn", "scikit-learn estimators"),
    Adapter("torch", "torch", "PyTorch"),
    Adapter("torch", "short_epochs", "--max-batches"),
    Adapter("tensorflow", "tensorflow", "TensorFlow"),
    Adapter("jax", "jax", "JAX", prepare=_prepare_jax),
    Adapter("keras", "keras", "Keras"),
    Adapter("tf_keras", "keras", "Keras"),
    Adapter("ray", "ray_workers", "Ray"),
    Adapter("ipykernel.zmqshell", "jupyter.kernel", "the cells of notebooks"),
    Adapter("nbclient", "jupyter.clients", "the cells of notebooks"),
)
