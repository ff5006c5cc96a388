"""The field reports get their diagnosis, their twins get none, and the models learn with one digest."""

import json
from pathlib import Path

import pytest

SCENARIOS = Path(__file__).resolve().parents[2] / "scenarios"

# The rule, the text of the line it points at, the step, and words that the finding must have.
FIELD = {
    "device_scope_changes_loss": ("device-divergence", "optimizer:apply(grads)", 5, ["floor_divide"]),
    "rectifier_branch_flips": ("unstable-branch", "radam:apply(grads)", 4, ["pow", "4.986"]),
    "lookahead_colocation": ("placement-conflict", "optimizer:apply(grads)", 0, ["int64", "lookahead/iterations"]),
    "slot_loses_shape": ("state-corruption", "-- planted", 3, ["optimizer/rectifier", "[0]"]),
    "sample_weight_rank": ("implicit-broadcast", "* weights", 0, ["128"]),
    "loss_scale_first_overflow": ("uninitialized-read", "self:iterations() + 1", None, ["multi/iterations"]),
    "resume_without_state": ("resume-divergence", "checkpoint", None, ["adam/dense/w/m", "adam/iterations"]),
}
VARIANTS = [
    ("sample_weight_rank", "weights_rank=1"),
    ("loss_scale_first_overflow", "initial_scale=1e9"),
]


def above_notes(report):
    return [finding for finding in report["findings"] if finding["severity"] != "note"]


def audit(samebits, name, param):
    arguments = ["--param", param] if param else []
    return samebits.audit(SCENARIOS / "field" / f"{name}.lua", "--require", "opencl", *arguments)


@pytest.mark.parametrize(("name", "param"), [(name, None) for name in FIELD] + VARIANTS)
def test_field_report_is_explained(samebits, name, param):
    rule, source, step, words = FIELD[name]
    (finding,) = above_notes(audit(samebits, name, param))
    assert finding["rule"] == rule
    lines = (SCENARIOS / "field" / f"{name}.lua").read_text().splitlines()
    assert source in lines[finding["location"]["line"] - 1]
    assert step is None or finding["step"] == step
    assert [word for word in words if word not in json.dumps(finding)] == []


@pytest.mark.parametrize(
    ("name", "param"),
    [(f"{name}_fixed", None) for name in FIELD]
    + [(f"{name}_fixed", param) for name, param in VARIANTS]
    + [("device_scope_changes_loss", "optimizer=adam")],
)
def test_repair_leaves_nothing_above_a_note(samebits, name, param):
    report = audit(samebits, name, param)
    assert above_notes(report) == []
    assert report["verdict"] != "incomplete"


def test_planted_kernel_changes_the_loss_from_the_first_synchronisation(samebits):
    path = SCENARIOS / "field" / "device_scope_changes_loss.lua"
    cpu, opencl = (samebits.metrics(path, "--device", name, "--numerics", "reproducible") for name in ("cpu", "opencl"))
    assert cpu["loss"][:6] == opencl["loss"][:6]
    assert cpu["loss"][6] != opencl["loss"][6]


def test_hidden_counter_fault_needs_no_overflow(samebits):
    assert samebits.metrics(SCENARIOS / "field" / "loss_scale_first_overflow.lua")["finite"] == [[1]] * 4


@pytest.mark.parametrize("name", ["cnn", "bidirectional_lstm", "transformer"])
def test_model_learns_and_has_one_digest(samebits, name):
    path = SCENARIOS / "models" / f"{name}.lua"
    losses = [row[0] for row in samebits.metrics(path)["loss"]]
    assert sum(losses[-4:]) < sum(losses[:4]) / 3
    report = samebits.audit(path, "--require", "opencl", status=0)
    assert report["findings"] == []
    runs = [run for run in report["runs"] if run["factor"] != "resume"]
    assert len({(run["mode"], run["device"]) for run in runs}) == 4
    assert len({run["digest"] for run in runs}) == 1
