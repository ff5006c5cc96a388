"""The factor `batch` and the rule `batch-dependence`."""

import json
import re

import pytest
from tests.frameworks.conftest import PROGRAMS
from tests.frameworks.verdicts import alarms, assert_clean, assert_located, assert_observed

WARNS = re.compile(r"  # warns (\S+): (.*)")


def test_correct_models_pass_and_the_probes_change_no_result(samebits, program):
    program("batches.py")
    report = samebits.audit("--vary", "rerun,batch", "train.py")
    assert_clean(report)
    # Had a printed line or a buffer changed, each factor would have got a run of its own.
    assert [run.get("varied") for run in report["runs"][:2]] == [None, ["rerun", "entropy", "batch"]]
    reasons = json.dumps(report["not_checked"])
    for doubt in ("batch axis is unknown", "along another axis", "parts of one sample", "all pairs", "carries a state"):
        assert doubt in reasons
    assert "raises" not in reasons


def test_each_planted_fault_gets_its_line_its_op_and_its_repair(samebits, program):
    program("batches.py")
    lines = enumerate((PROGRAMS / "batches.py").read_text().splitlines(), 1)
    expected = {number: match.groups() for number, line in lines if (match := WARNS.search(line))}
    report = samebits.audit("--vary", "batch", "--param", "faulty=yes", "train.py")
    assert_observed(report)
    found = {finding["location"]["line"]: finding for finding in alarms(report)}
    assert sorted(found) == sorted(expected)
    for line, (op, repair) in expected.items():
        finding = found[line]
        assert (finding["rule"], finding["severity"], finding["factor"]) == ("batch-dependence", "warning", "batch")
        assert op in ("*", finding["evidence"]["first_op"]) and repair in finding["fix"], finding
    assert "core.decoder.layers.0.multihead_attn" in [finding["evidence"]["module"] for finding in found.values()]


@pytest.mark.slow
def test_the_manuals_examples(samebits, tmp_path):
    manual = next(one for one in samebits.json("explain")["rules"] if one["rule"] == "batch-dependence")
    # On some processors, batch norm's statistics also depend on the thread count.
    one_thread = "import torch\ntorch.set_num_threads(1)\n"
    for name in ("faulty", "repaired"):
        (tmp_path / f"{name}.py").write_text(one_thread + manual[f"{name}_example"])
    report = samebits.audit("faulty.py")
    assert [finding["rule"] for finding in alarms(report)] == ["batch-dependence"]
    assert "batch" in report["runs"][1]["varied"]
    assert_clean(samebits.audit("--vary", "batch", "repaired.py"))


@pytest.mark.slow
def test_distilgpt2_depends_on_its_batch_by_rounding_alone(samebits, program):
    program("scores_texts.py")
    report = samebits.audit("--vary", "batch", "train.py")
    assert_clean(report)
    assert not [gap for gap in report["not_checked"] if "batch dependence" in gap["what"]]
    assert report["findings"]
    for note in report["findings"]:
        evidence = note["evidence"]
        assert evidence["first_op"] and evidence["module"]
        assert evidence["precise_difference"] < evidence["difference"]


@pytest.mark.slow
def test_distilgpt2_without_its_mask_depends_on_its_padding(samebits, program):
    rules, lines = program("scores_texts.py", planted=True)
    report = samebits.audit("--vary", "batch", "train.py")
    assert_located(report, rules, lines, most=1)
    (finding,) = alarms(report)
    assert finding["evidence"]["variation"] == "padding" and "attention mask" in finding["fix"]
