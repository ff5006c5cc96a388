"""The calls of SciPy that fit or optimise. Its samplers draw from NumPy's generators, where they are seen."""

import functools
from types import ModuleType

from samebits.adapters import boundary
from samebits.recorder.core import Recorder

_CALLS = {
    "scipy.optimize": (
        *("minimize", "minimize_scalar", "least_squares", "curve_fit", "lsq_linear", "nnls", "root", "linprog", "milp"),
        *("differential_evolution", "dual_annealing", "basinhopping", "shgo", "direct", "fmin_l_bfgs_b"),
    ),
    "scipy.linalg": ("lstsq",),
    "scipy.sparse.linalg": ("svds", "eigs", "eigsh", "lobpcg", "lsqr", "lsmr"),
    "scipy.cluster.vq": ("kmeans", "kmeans2"),
    "scipy.stats": ("fit",),
}


def _solution(result: object, /, *args: object) -> object:
    """The solution alone, without the solver's statistics."""
    if isinstance(result, dict):
        return [result.get("x"), result.get("fun")]
    return getattr(result, "params", result)


def _observe(recorder: Recorder, module: ModuleType) -> None:
    for name in _CALLS[module.__name__]:
        boundary.observe(recorder, module, name, f"{module.__name__}.{name}", _solution)


def install(recorder: Recorder) -> None:
    for module in _CALLS:
        recorder.after_import(module, f"calls of {module}", functools.partial(_observe, recorder))
