"""Records the calls of scikit-learn's estimators that the user's own code makes."""

import functools
import sys
from types import ModuleType
from typing import Any

from samebits.adapters import boundary
from samebits.recorder import sites, values
from samebits.recorder.core import Recorder
from samebits.recorder.hooks import Function, wrap
from samebits.recorder.native import OpKind, Value
from samebits.recorder.sites import Owner, owners

_WHAT = "scikit-learn estimators"
_FITS = frozenset({"fit", "partial_fit", "fit_transform", "fit_predict"})
_METHODS = _FITS | {"predict", "predict_proba", "predict_log_proba", "decision_function", "transform", "score"}


def _without_timings(state: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in sorted(state.items()) if "_time" not in name}


def _fitted_state(estimator: object) -> object:
    """What was learned: by convention, the attributes that end in an underscore, or a pipeline's steps."""
    state = {name: value for name, value in vars(estimator).items() if name.endswith("_") or name == "steps"}
    if "cv_results_" in state:
        state["cv_results_"] = _without_timings(state["cv_results_"])
    return [values.digest(value) for value in _without_timings(state).values()]


class _Method:
    """A bound method of an estimator, recorded when it is called."""

    def __init__(self, recorder: Recorder, estimator: object, name: str, method: Function) -> None:
        self._recorder, self._estimator, self._name, self.__wrapped__ = recorder, estimator, name, method

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> tuple[Function, tuple[object, str]]:
        return getattr, (self._estimator, self._name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        recorder, estimator = self._recorder, self._estimator
        inputs: list[int] = []
        with recorder.guard(_WHAT):
            inputs = [values.digest(value) for value in (*args, *kwargs.values(), estimator)]
            inputs += boundary.details((args, kwargs, estimator))
        result = self.__wrapped__(*args, **kwargs)
        with recorder.guard(_WHAT):
            site = recorder.sites.here(f"{type(estimator).__name__}.{self._name}")
            outputs = [Value(values.digest(estimator), "estimator")] if self._name in _FITS else []
            if result is not estimator:
                outputs.append(values.value_of(result))
            for output in outputs:
                recorder.trace.op(site, recorder.identity(site), inputs, output, OpKind.ESTIMATOR)
                recorder.results.output(site, f"the result of {site.op}", output.digest)
            for detail in boundary.details((estimator if self._name in _FITS else None, result)):
                boundary.record(recorder, site, inputs, Value(detail, "estimator"))
        return result


def _run_jobs(recorder: Recorder, helps: bool, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Marks the draws inside as one library call, since each fold fits a clone with the same random_state."""
    context = recorder.context
    if context.drawn_in_call is not None or sites.caller() is Owner.USER:
        return original(*args, **kwargs)
    context.drawn_in_call, context.helps_a_call = set(), helps
    try:
        return original(*args, **kwargs)
    finally:
        context.drawn_in_call = None


def install(recorder: Recorder) -> None:
    base = sys.modules["sklearn.base"].BaseEstimator
    recorder.details["scikit-learn"] = sys.modules["sklearn"].__version__
    values.register_container(base, _fitted_state)
    recorder.after_import(
        "sklearn.tree._tree",
        _WHAT,
        lambda module: values.register_container(module.Tree, lambda tree: (tree.feature, tree.threshold, tree.value)),
    )

    def follow_jobs(parallel: ModuleType) -> None:
        wrap(parallel.Parallel, "__call__", functools.partial(_run_jobs, recorder, False))
        wrap(parallel._FuncWrapper, "__call__", functools.partial(_run_jobs, recorder, True))

    recorder.after_import("sklearn.utils.parallel", _WHAT, follow_jobs)

    # Methods are wrapped on lookup, and only for the user's code. They also come from mixins and descriptors, and
    # scikit-learn inspects them, so it must keep seeing the originals.
    def get_attribute(estimator: object, name: str) -> Any:
        found = object.__getattribute__(estimator, name)
        if name in _METHODS and callable(found) and owners[sys._getframe(1).f_code.co_filename] is Owner.USER:
            return _Method(recorder, estimator, name, found)
        return found

    base.__getattribute__ = get_attribute
