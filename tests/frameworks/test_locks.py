"""The gate on programs of the real frameworks."""

import shutil
from pathlib import Path

import pytest
from test_gate import edit, errors
from test_gate_programs import FIRST_RELEASE, check_first_release, gate


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("timed.py", "output the printed result"),
        ("silent.py", "output weights"),
        ("with_sklearn.py", "output the result of DecisionTreeRegressor.fit"),
        pytest.param("with_torch.py", "metric loss", marks=pytest.mark.slow),
    ],
)
def test_lock_of_the_first_release_still_holds(samebits, name, changed):
    check_first_release(samebits, name, changed, python="python")


@pytest.mark.slow
def test_evaluation_after_training_is_locked(samebits):
    path = Path(shutil.copy(FIRST_RELEASE / "with_torch.py", samebits.folder))
    path.write_text(path.read_text() + "print(model(torch.ones(1, 1) * 3))\n")
    gate(samebits, path, "--update", python="python")
    edit(path, "import torch\n", "import torch  # a comment\n\n")
    gate(samebits, path, python="python")
    edit(path, "* 3", "* 4")
    (finding,) = errors(gate(samebits, path, status=1, python="python"))
    assert finding["evidence"]["changed"] == ["output the printed numbers"]
