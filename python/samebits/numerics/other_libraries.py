"""Watches for arithmetic outside PyTorch whose bits depend on the processor.

NumPy's `+ - * /`, square roots and sums are the same everywhere. Its other functions pick their code by the processor,
or call a BLAS.
"""

import functools
import sys
from collections.abc import Callable
from types import FunctionType, MethodDescriptorType, ModuleType
from typing import Any

from samebits.numerics import promise
from samebits.numerics.library import extension
from samebits.recorder.hooks import Function, after_import, wrap

_FUNCTIONS = """
    exp exp2 expm1 log log2 log10 log1p logaddexp logaddexp2 cbrt float_power sin cos tan sinh cosh tanh
    arcsin arccos arctan arctan2 arcsinh arccosh arctanh
"""
_EXACT_FOR_INTEGERS = "power matmul vecdot matvec vecmat dot vdot inner einsum convolve correlate"
_MODULES_OF_UFUNCS = ("numpy.linalg._umath_linalg", "numpy.fft._pocketfft_umath", "scipy.special._ufuncs")
# A program imports these only to compute with them, so the import itself voids the promise.
_FRAMEWORKS = {"jax": "JAX", "tensorflow": "TensorFlow", "xgboost": "XGBoost", "lightgbm": "LightGBM"}
# These are often imported and not used, so a function that all their work goes through is watched instead.
_ENTRANCES = {
    "scipy.linalg.blas": ("SciPy's linear algebra", "get_blas_funcs"),
    "scipy.linalg.lapack": ("SciPy's linear algebra", "get_lapack_funcs"),
    "sklearn.utils.validation": ("scikit-learn", "_check_n_features"),
    "numba.core.dispatcher": ("Numba", "Dispatcher.compile"),
}


def _void(what: str) -> None:
    """Voids the promise, unless a library is only building its constants, as it does when it is imported."""
    files = [frame.f_code.co_filename for frame in promise.library_frames()]
    if not any(file.startswith("<frozen importlib") or file.endswith("core/getlimits.py") for file in files):
        promise.void(what, "only PyTorch's arithmetic is covered, and this may depend on the processor")


def _always(*_args: Any, **_kwargs: Any) -> bool:
    return True


def _takes_floats(*operands: Any, **_kwargs: Any) -> bool:
    numpy = sys.modules["numpy"]
    kinds = (getattr(getattr(each, "dtype", None), "kind", None) or numpy.asarray(each).dtype.kind for each in operands)
    return any(kind in "fc" for kind in kinds)


def _orders_ties_freely(array: Any, axis: Any = -1, kind: Any = None, *_args: Any, **kwargs: Any) -> bool:
    if kind in ("stable", "mergesort") or kwargs.get("stable") or array.dtype.kind not in "iuf" or not array.ndim:
        return False
    numpy = sys.modules["numpy"]
    ordered = numpy.sort(numpy.asarray(array), axis)
    ordered = ordered if axis is None else ordered.swapaxes(axis, 0)
    return bool((ordered[1:] == ordered[:-1]).any())


def _watch(owner: Any, name: str, what: str, is_inexact: Callable[..., bool] = _always) -> None:
    def before(*args: Any, **kwargs: Any) -> None:
        try:
            inexact = is_inexact(*args, **kwargs)
        except Exception:  # the function itself will report bad arguments
            inexact = True
        if inexact:
            _void(what)

    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        before(*args, **kwargs)
        return original(*args, **kwargs)

    if isinstance(getattr(owner, name), FunctionType | MethodDescriptorType):
        wrap(owner, name, around, shielded=False)
    else:
        extension.watch_calls(getattr(owner, name), before)


def _watch_numpy(numpy: ModuleType) -> None:
    for names, is_inexact in ((_FUNCTIONS, _always), (_EXACT_FOR_INTEGERS, _takes_floats)):
        for name in names.split():
            if hasattr(numpy, name):
                _watch(numpy, name, f"numpy.{name}", is_inexact)
    _watch(numpy.ndarray, "dot", "numpy.dot", _takes_floats)
    _watch(numpy.ndarray, "argsort", "numpy.argsort of equal values", _orders_ties_freely)
    _watch(numpy.ndarray, "argpartition", "numpy.argpartition")


def _watch_ufuncs(module: ModuleType) -> None:
    package = module.__name__.rpartition(".")[0]
    for name, function in vars(module).items():
        if isinstance(function, sys.modules["numpy"].ufunc):
            _watch(module, name, f"{package}.{name}")


def _watch_entrance(what: str, path: str, module: ModuleType) -> None:
    *owners, name = path.split(".")
    try:
        _watch(functools.reduce(getattr, owners, module), name, what)
    except AttributeError:  # this release lacks the function, so assume that the library is used
        _framework_loaded(what, module)


def _framework_loaded(what: str, _module: ModuleType) -> None:
    promise.void(what, "only PyTorch's arithmetic is covered")


def watch() -> None:
    after_import("numpy", _watch_numpy)
    for module in _MODULES_OF_UFUNCS:
        after_import(module, _watch_ufuncs)
    for module, (what, path) in _ENTRANCES.items():
        after_import(module, functools.partial(_watch_entrance, what, path))
    for module, what in _FRAMEWORKS.items():
        after_import(module, functools.partial(_framework_loaded, what))
