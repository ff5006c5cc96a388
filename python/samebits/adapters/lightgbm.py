"""LightGBM's native interface. Its estimators are covered by the adapter for scikit-learn."""

import sys
from typing import Any

from samebits.adapters import boundary
from samebits.recorder import values
from samebits.recorder.core import Recorder


def _trees(booster: Any) -> object:
    """The model's text up to the end of its trees. What follows has the run's settings, such as its thread count."""
    return booster.model_to_string().partition("\nend of trees")[0]


def install(recorder: Recorder) -> None:
    lightgbm = sys.modules["lightgbm"]
    recorder.details["lightgbm"] = lightgbm.__version__
    values.register_container(lightgbm.Booster, _trees)
    boundary.register_detail(lightgbm.Booster, _trees)
    boundary.digest_by_construction(recorder, lightgbm.Dataset, lambda table: [table.label, table.weight])
    for name in ("train", "cv"):
        boundary.observe(recorder, lightgbm, name, f"lightgbm.{name}")
    boundary.observe(recorder, lightgbm.Booster, "predict", "lightgbm.Booster.predict")
    boundary.observe(recorder, lightgbm.Booster, "update", "lightgbm.Booster.update", lambda _, booster, *args: booster)
