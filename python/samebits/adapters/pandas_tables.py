"""Digests of pandas' tables."""

import pandas

from samebits.recorder import values
from samebits.recorder.core import Recorder


def install(recorder: Recorder) -> None:
    values.register_container(pandas.Series, lambda series: series.to_numpy())
    values.register_container(pandas.DataFrame, lambda frame: [column for _, column in frame.items()])
