"""Digests of SciPy's sparse matrices."""

from scipy import sparse

from samebits.recorder import values
from samebits.recorder.core import Recorder


def install(recorder: Recorder) -> None:
    types = tuple(getattr(sparse, name) for name in ("spmatrix", "sparray") if hasattr(sparse, name))
    values.register_container(types, lambda matrix: [(entries := matrix.tocoo()).row, entries.col, entries.data])
