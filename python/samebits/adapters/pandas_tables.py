"""Digests of pandas' tables. `sample` draws from NumPy's generators, where it is seen."""

import pandas

from samebits.adapters import boundary
from samebits.recorder import values
from samebits.recorder.core import Recorder


def install(recorder: Recorder) -> None:
    values.register_container(pandas.Series, lambda series: series.to_numpy())
    values.register_container(pandas.DataFrame, lambda frame: [column for _, column in frame.items()])
    boundary.register_detail((pandas.Series, pandas.DataFrame), lambda table: [axis.to_numpy() for axis in table.axes])
