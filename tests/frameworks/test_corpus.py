"""The corpus: each fault is located, and each correct program passes."""

import json
import shutil
from pathlib import Path

import pytest
from tests.frameworks.verdicts import assert_clean, assert_located

CORPUS = Path(__file__).parent / "corpus"
# The quick selection, with the factors that bear on each. None is all of them.
QUICK = {
    "clean-checkpoint-dropout": "none",
    "compile-changes-noise": "mode",
    "completion-order": None,
    "empty-parameter": "memory-fill",
    "forest-predict-threads": "rerun",
    "fork-copies-numpy-state": None,
    "index-backward-race": "rerun,threads",
    "iterable-not-sharded": "none",
    "resume-without-rng-state": "none",
    "threads-share-global-rng": "rerun",
    "unseeded-stdlib-random": None,
}


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(
            path, id=f"{path.parent.name}-{path.stem}", marks=() if path.parent.name in QUICK else pytest.mark.slow
        )
        for path in sorted(CORPUS.glob("*/*.py"))
    ],
)
def test_case(samebits, factors, tmp_path, path):
    case = json.loads(path.with_name("case.json").read_text())
    shutil.copy(path, tmp_path / "train.py")
    target = ["--", *case["launcher"], "train.py"] if case["launcher"] else ["train.py"]
    report = samebits.audit(*factors(QUICK.get(path.parent.name)), *target)
    if path.stem == "bug":
        assert_located(report, case["rules"], case["lines"])
    else:
        assert_clean(report)
