"""The field reports' own programs, on the TensorFlow, Keras 2 and Addons that their reporters had."""

from pathlib import Path

import pytest
from tests.frameworks.verdicts import alarms, assert_clean, assert_observed

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def edited(tmp_path):
    def copy(name, *changes):
        source = (PROGRAMS / name).read_text()
        for old, new in changes:
            assert old in source
            source = source.replace(old, new)
        (tmp_path / "train.py").write_text(source)
        return "train.py"

    return copy


def test_lookahead_is_recorded(samebits, factors, edited):
    report = samebits.audit(*factors("rerun"), edited("lookahead.py"))
    assert report["coverage"]["steps"] == 16
    assert [finding for finding in alarms(report) if finding["rule"] != "mode-divergence"] == []
    assert_observed(report)


@pytest.mark.parametrize("crashes", [False, True])
def test_loss_scaling_over_a_multi_optimizer(samebits, edited, crashes):
    changes = [("x[40] *=", "x[0] *="), (", initial_scale=16", "")] if crashes else []
    report = samebits.audit("--vary=none", edited("multi_optimizer.py", *changes), status=1)
    (finding,) = alarms(report)
    assert finding["rule"] == "uninitialized-read" and "_iterations" in finding["message"]
    conditional, made, read = (Path(one["file"]).name for one in finding["related"])
    assert (conditional, made, read) == ("loss_scale_optimizer.py", "base_layer_utils.py", "loss_scale_optimizer.py")
    assert (report["runs"][0]["outcome"] != "completed") == crashes


def test_the_advice_repairs_the_multi_optimizer(samebits, edited):
    program = edited("multi_optimizer.py", ("model.compile(", "optimizer.iterations\nmodel.compile("))
    assert_clean(samebits.audit("--vary=none", program))


@pytest.mark.parametrize(
    ("options", "severity"),
    [
        (["--param=rank=1"], "error"),
        (["--param=rank=1", "--param=eager=1"], "error"),
        (["--param=rank=2"], "warning"),
    ],
)
def test_a_scalar_loss_with_sample_weights(samebits, edited, options, severity):
    (finding,) = alarms(samebits.audit("--vary=none", *options, edited("sample_weights.py", (", axis=(1, 2)", ""))))
    assert (finding["rule"], finding["severity"]) == ("implicit-broadcast", severity)


def test_a_loss_for_each_sample_is_clean(samebits, edited):
    assert_clean(samebits.audit("--vary=none", "--param=rank=1", edited("sample_weights.py")))
