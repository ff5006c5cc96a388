"""The corpus: each fault is located, and each correct program passes."""

import json
import shutil
from pathlib import Path

import pytest
from tests.frameworks.verdicts import alarms, assert_clean, assert_located

CORPUS = Path(__file__).parent / "corpus"
PROGRAMS = ("bug", "fixed")
# The quick selection, with the factors that bear on each. None is all of them.
QUICK = {
    "clean-checkpoint-dropout": "none",
    "clean-common-random-numbers": "none",
    "clean-launcher-execs": None,
    "clean-ranks-take-alternate-rows": "none",
    "clean-sweep-with-update-in-module": "none",
    "clean-validation-logged": "none",
    "completion-order": None,
    "empty-parameter": "memory-fill",
    "forest-predict-threads": "rerun",
    "fork-copies-numpy-state": None,
    "index-backward-race": "rerun,threads",
    "iterable-not-sharded": "none",
    "ranks-share-noise-low-rank": "none",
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
        if path.stem in PROGRAMS
    ],
)
def test_case(samebits, factors, tmp_path, path):
    case = json.loads(path.with_name("case.json").read_text())
    shutil.copy(path, tmp_path / "train.py")
    for module in path.parent.glob("*.py"):
        if module.stem not in PROGRAMS:
            shutil.copy(module, tmp_path)
    target = ["--", *case["launcher"], "train.py"] if case["launcher"] else ["train.py"]
    report = samebits.audit(*factors(QUICK.get(path.parent.name)), *case.get("options", []), *target)
    if path.stem == "bug":
        assert_located(report, case["rules"], case["lines"])
    elif "tolerates" in case:
        assert report["verdict"] != "incomplete"
        assert {finding["severity"] for finding in alarms(report)} <= {case["tolerates"]}, report
    else:
        assert_clean(report)
