"""What version 1 wrote must open whole, and its bits must come back. Never update fixtures/version1: add to it."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

VERSION_1 = Path(__file__).parent / "fixtures" / "version1"
TRAINING_LOSSES = [5.6240163, 0.9862433, 1.8267616, 4.751108]


def events(samebits, trace):
    return [json.loads(line) for line in samebits("show", "--format=json", trace, status=0).stdout.splitlines()]


def test_a_scenarios_trace_keeps_every_event(samebits):
    stored = events(samebits, VERSION_1 / "training.sbtrace")
    assert Counter(event["event"] for event in stored) == {
        "header": 1,
        "site": 70,
        "seed": 5,
        "draw": 9,
        "op": 160,
        "probe": 145,
        "write": 40,
        "step": 4,
        "batch": 4,
        "metric": 4,
        "checkpoint": 1,
        "end": 1,
    }
    losses = [event["values"][0] for event in stored if event["event"] == "metric"]
    assert losses == pytest.approx(TRAINING_LOSSES)


@pytest.mark.parametrize(
    ("trace", "line", "digest"),
    [
        ("training.sbtrace", 11, "e7b63a424d78c3b9f969c1f9aa75e48d"),
        ("program.sbtrace", 5, "d8c7b4e5b5474c18b967d16250d66e1f"),
    ],
)
def test_a_trace_keeps_its_digest_and_its_planted_fault(samebits, trace, line, digest):
    target = samebits.audit(VERSION_1 / trace, status=1)
    assert [(one["rule"], one["location"]["line"]) for one in target["findings"]] == [("repeated-sample", line)]
    assert target["runs"][0]["digest"] == digest


def test_the_traced_scenario_keeps_its_digest(samebits):
    assert samebits.run(VERSION_1 / "training.lua")["digest"] == "e7b63a424d78c3b9f969c1f9aa75e48d"


def test_training_goes_on_from_a_checkpoint(samebits, tmp_path):
    shutil.copy(VERSION_1 / "training.sbckpt", tmp_path)
    resumed = samebits.metrics(VERSION_1 / "training.lua", "--checkpoints", tmp_path)["loss"]
    assert len(resumed) == 2
    assert resumed == samebits.metrics(VERSION_1 / "training.lua")["loss"][2:]


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("training.sbtrace", ["show", "training.sbtrace"]),
        ("training.sbckpt", ["run", "--checkpoints=.", "training.lua"]),
    ],
)
def test_a_newer_version_is_refused_with_both_numbers(samebits, tmp_path, file, command):
    shutil.copy(VERSION_1 / "training.lua", tmp_path)
    stored = (VERSION_1 / file).read_bytes()
    (tmp_path / file).write_bytes(stored[:8] + b"\x63" + stored[9:])
    message = samebits(*command, status=2).stderr
    assert "version 99" in message
    assert "reads up to version 1" in message


@pytest.mark.parametrize("where", ["--threads=1", "--threads=3", "--device=opencl"])
def test_the_draws_and_orders_give_their_vectors(samebits, where):
    expected = json.loads((VERSION_1 / "vectors.json").read_text())
    actual = samebits.run(VERSION_1 / "vectors.lua", where)
    assert [(one["name"], one["values"]) for one in actual["metrics"]] == [
        (one["name"], one["values"]) for one in expected["metrics"]
    ]
    assert actual["digest"] == expected["digest"]
