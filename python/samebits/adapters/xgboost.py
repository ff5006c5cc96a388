"""XGBoost's native interface. Its estimators are covered by the adapter for scikit-learn."""

import sys
from typing import Any

from samebits.adapters import boundary
from samebits.recorder import values
from samebits.recorder.core import Recorder


def _model(booster: Any) -> object:
    """The trees or weights, without the settings of the run, such as its thread count."""
    try:
        return bytes(booster.save_raw("ubj"))
    except ValueError:  # XGBoost's error for a booster that has seen no data
        return "untrained"


def install(recorder: Recorder) -> None:
    xgboost = sys.modules["xgboost"]
    recorder.details["xgboost"] = xgboost.__version__
    values.register_container(xgboost.Booster, _model)
    boundary.register_detail(xgboost.Booster, _model)
    for table in (xgboost.DMatrix, xgboost.QuantileDMatrix):
        boundary.digest_by_construction(recorder, table, lambda matrix: [matrix.get_label(), matrix.get_weight()])
    for name in ("train", "cv"):
        boundary.observe(recorder, xgboost, name, f"xgboost.{name}")
    for name in ("predict", "inplace_predict"):
        boundary.observe(recorder, xgboost.Booster, name, f"xgboost.Booster.{name}")
    boundary.observe(recorder, xgboost.Booster, "update", "xgboost.Booster.update", lambda _, booster, *args: booster)
