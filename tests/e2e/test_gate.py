"""The gate and its lock, on scenarios and on Python programs."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

QUICK = ("--vary", "none")

STEADY = """
local params = sb.scenario { numerics = "reproducible", params = { steps = 6, scale = 1 } }
local w = sb.variable("w", sb.random.normal({ 4 }))
for step in sb.steps(params.steps) do
  w:assign(w * 0.5)
  sb.metric("early", sb.sum(w))
  sb.metric("late", sb.tensor(step * params.scale))
end
"""
FAULTY = """
sb.scenario { numerics = "reproducible" }
for step in sb.steps(3) do
  local key = sb.key(7):fold(step)
  sb.metric("a", sb.sum(sb.random.uniform({ 32 }, { key = key })))
  sb.metric("b", sb.sum(sb.random.normal({ 32 }, { key = key })))
end
"""
PROGRAM = """
import random
import samebits

random.seed(1)
for step in range(4):
    samebits.metric("noise", random.random())
    samebits.step()
"""


@pytest.fixture
def lock(tmp_path):
    return tmp_path / "samebits.lock"


@pytest.fixture
def gate(samebits):
    """The report of the gate on its one target, without the runs that only an audit needs."""

    def run(*arguments, status=0, **options):
        (target,) = samebits.json("gate", *QUICK, *arguments, status=status, **options)["targets"]
        return target

    return run


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def errors(report):
    return [finding for finding in report["findings"] if finding["severity"] == "error"]


def entries(lock):
    return json.loads(lock.read_text())["targets"]


def test_tiny_change_of_the_learning_rate_fails_at_the_first_update(gate, root, tmp_path, lock):
    path = Path(shutil.copy(root / "scenarios/examples/clean_mlp.lua", tmp_path))
    gate("--update", path)
    assert lock.stat().st_size < 6000
    gate(path)
    edit(path, "lr = 0.01 ", "lr = 0.0100001 ")
    (finding,) = gate(path, status=1)["findings"]
    assert (finding["rule"], finding["step"]) == ("changed-bits", 0)
    # The loss of step 0 is computed before the first update, and Adam's moments do not depend on the rate.
    assert finding["evidence"]["changed"] == ["variable w1", "variable w2"]
    assert "adam:apply" in path.read_text().splitlines()[finding["location"]["line"] - 1]


@pytest.mark.parametrize(
    ("old", "new", "step", "changed"),
    [
        ("step * params.scale", "step == 4 and 0 or step", 4, ["metric late"]),
        ("normal({ 4 })", "normal({ 2, 2 })", None, ["variable w"]),
        ('"late"', '"later"', 0, ["metric late", "metric later"]),
        ("steps = 6", "steps = 5", 5, ["metric early", "metric late", "variable w"]),
        ("steps = 6", "steps = 7", 6, ["metric early", "metric late", "variable w"]),
    ],
)
def test_change_is_named_with_its_step(gate, scenario, old, new, step, changed):
    path = scenario(STEADY)
    gate("--update", path)
    edit(path, old, new)
    (finding,) = gate(path, status=1)["findings"]
    assert (finding["step"], finding["evidence"]["changed"]) == (step, changed)


def test_long_run_has_a_small_lock_and_an_exact_step(gate, scenario, lock):
    path = scenario(STEADY.replace("steps = 6", "steps = 10000"))
    gate("--update", path)
    assert lock.stat().st_size < 60_000
    edit(path, "step * params.scale", "step == 7777 and 0 or step")
    (finding,) = gate(path, status=1)["findings"]
    assert (finding["step"], finding["evidence"]["changed"]) == (7777, ["metric late"])
    # The variable changes a step before the metric does, and at the start of a run the lock can tell.
    scenario(
        STEADY.replace("steps = 6", "steps = 10000").replace("\nend", "\n  if step == 3 then w:assign(-w) end\nend")
    )
    (finding,) = gate(path, status=1)["findings"]
    assert (finding["step"], finding["evidence"]["changed"]) == (3, ["variable w"])


def test_accepted_finding_survives_moved_lines_and_comments(gate, scenario, lock):
    path = scenario(FAULTY)
    gate("--update", path)
    written = lock.read_bytes()
    path.write_text("-- a comment\n\n" + path.read_text().replace("})))\n", "})))  -- why\n\n").replace("\n  ", "\n\t"))
    edit(path, "normal({ 32 },", "normal({ 32 }, --[[ it's the same ]]")
    (finding,) = gate(path)["findings"]
    assert (finding["rule"], finding["severity"], finding["evidence"]["accepted"]) == ("seed-reuse", "note", True)
    gate("--fail-on", "note", path)
    gate("--update", path)
    assert lock.read_bytes() == written


def test_new_finding_fails_and_a_repaired_one_does_not(gate, scenario):
    path = scenario(FAULTY)
    gate("--update", "--digests", "none", path)
    edit(path, "\nend", '\n  sb.metric("c", sb.sum(sb.random.uniform({ 32 }, { key = sb.key(9) })))\nend')
    assert [finding["rule"] for finding in errors(gate(path, status=1))] == ["repeated-sample"]
    scenario(STEADY)
    assert any("accepted seed-reuse" in gap["what"] for gap in gate(path)["not_checked"])


def test_accepted_finding_that_ends_the_run_passes(gate, root):
    path = root / "scenarios/field/slot_loses_shape.lua"
    gate("--update", path)
    assert gate(path)["runs"][0]["outcome"] == "script-error"


def test_entries_are_keyed_sorted_and_kept(samebits, gate, scenario, lock, tmp_path):
    first, second = scenario(STEADY, "set/a.lua"), scenario(STEADY, "set/b.lua")
    for arguments in ([second], [first, "--seed", 3], [first, "--param", "scale=2"], ["./set/a.lua"]):
        gate("--update", *arguments)
    keys = [("set/a.lua", {}), ("set/a.lua", {"param.scale": "2"}), ("set/a.lua", {"seed": "3"}), ("set/b.lua", {})]
    assert [(entry["target"], entry["options"]) for entry in entries(lock)] == keys
    gate(first, "--seed", 3)
    assert errors(gate(first, "--seed", 4, status=1))[0]["rule"] == "not-locked"

    second.unlink()
    samebits("gate", *QUICK, "--update", "set", status=0)
    assert [(entry["target"], entry["options"]) for entry in entries(lock)] == keys[:3]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["samebits.lock", "set"]


def test_lock_of_version_1_still_holds(samebits, root):
    folder = root / "tests/e2e/fixtures/version1/gate"
    report = samebits.json("gate", "--vary", "mode", "--lock", folder / "version_1.lock", folder, status=0)
    (target,) = report["targets"]
    assert [finding["evidence"]["accepted"] for finding in target["findings"]] == [True]
    assert "the digests" not in [gap["what"] for gap in target["not_checked"]]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[: len(text) // 2], ["damaged", "line", "--update"]),
        (lambda text: "", ["damaged"]),
        (lambda text: "[" * 100_000, ["damaged"]),
        (lambda text: text.replace('"span": 1', '"span": 0'), ["damaged", "scenario.lua"]),
        (lambda text: text.replace('"metric late": "', '"metric late": "0'), ["damaged", "metric late"]),
        (lambda text: text.replace('"accepted"', '"excepted"'), ["damaged", "accepted"]),
        (
            lambda text: text.replace('  "targets"', '<<<<<<< HEAD\n=======\n>>>>>>> other\n  "targets"'),
            ["samebits.lock:3: ", "merge conflict", "--update"],
        ),
        (lambda text: text.replace('"version": 1', '"version": 7'), ["version 7", "version 2", "upgrade"]),
    ],
)
def test_damaged_or_newer_lock_is_refused_and_kept(samebits, gate, scenario, lock, damage, words):
    path = scenario(STEADY)
    gate("--update", path)
    damaged = damage(lock.read_text())
    lock.write_text(damaged)
    for arguments in ([], ["--update"]):
        message = samebits("gate", *arguments, path, status=2).stderr
        assert [word for word in ["samebits.lock", *words] if word not in message] == []
    assert lock.read_text() == damaged


def test_missing_lock_and_bad_usage(samebits, scenario, lock):
    path = scenario(STEADY)
    assert "--update" in samebits("gate", path, status=2).stderr
    for arguments in (["--shard", "0/2"], ["--shard", "3/2"], ["--shard", "2"], ["--jobs", 0], ["--output", lock]):
        samebits("gate", "--update", *arguments, path, status=2)
    samebits("gate", "--update", scenario("error('no')"), status=2)
    assert not lock.exists()


def test_reproducible_digests_hold_everywhere_and_native_ones_do_not(gate, scenario, lock):
    path = scenario(STEADY)
    gate("--update", path)
    gate("--update", "--numerics", "native", path)
    reproducible, native = entries(lock)
    assert reproducible["environment"] == {}
    edit(lock, json.dumps(native["environment"]["cpu"]), '"another processor"')
    gate(path)
    gate("--numerics", "native", "--digests", "portable", path)
    why = gate("--numerics", "native", path, status=3)["not_checked"][-1]["why"]
    assert "cannot be compared" in why
    assert "cpu is 'another processor'" in why

    edit(lock, '"numerics_version": 1', '"numerics_version": 0')
    assert "numerics version is 0" in gate(path, status=3)["not_checked"][-1]["why"]
    scenario(FAULTY)
    assert [finding["rule"] for finding in errors(gate("--numerics", "native", path, status=1))] == ["seed-reuse"]


def test_python_program(gate, scenario):
    path = scenario(PROGRAM, "train.py")
    arguments = ("--python", sys.executable, path)
    one_thread = {"OMP_NUM_THREADS": "1"}
    gate("--update", *arguments, env=one_thread)
    edit(path, "import random", "# a comment\nimport random")
    gate(*arguments, env=one_thread)
    assert "threads is '1'" in gate(*arguments, env={"OMP_NUM_THREADS": "3"}, status=3)["not_checked"][-1]["why"]
    edit(path, "random.random()", "random.random() + (step == 2)")
    (finding,) = gate(*arguments, env=one_thread, status=1)["findings"]
    assert (finding["step"], finding["evidence"]["changed"]) == (2, ["metric noise"])


def test_the_gpu_is_part_of_the_environment_of_a_program_that_used_one(gate, scenario, lock):
    """With stand-ins: the program only claims the device, and nvidia-smi is a script."""
    tool = scenario('#!/bin/sh\necho "$GPU"; echo "$GPU"', "bin/nvidia-smi")
    tool.chmod(0o755)
    first, second = ({"PATH": f"{tool.parent}:{os.environ['PATH']}", "GPU": gpu} for gpu in ("A, 1.0", "A, 2.0"))
    arguments = ("--python", sys.executable, scenario(PROGRAM, "train.py"))
    gate("--update", *arguments, env=first)
    assert "gpu" not in entries(lock)[0]["environment"]
    edit(arguments[-1], "random.seed", 'samebits._recorder.details["device"] = "cuda:0"\nrandom.seed')
    gate("--update", *arguments, env=first)
    why = gate(*arguments, env=second, status=3)["not_checked"][-1]["why"]
    assert "gpu is 'A, 1.0' in the lock and 'A, 2.0' here" in why


def test_a_run_without_results_passes_with_a_word(gate, scenario):
    path = scenario("local unused = sb.ones({ 2 })")
    gate("--update", path)
    assert gate(path)["not_checked"][-1] == {"what": "the digests", "why": "the run has no metric, variable or output"}


def test_the_gates_findings_have_a_manual_and_a_place(samebits, gate, scenario):
    gate("--update", scenario(STEADY))
    (finding,) = gate("--", sys.executable, scenario(PROGRAM, "train.py"), status=1)["findings"]
    assert (finding["rule"], finding["location"]["file"]) == ("not-locked", "samebits.lock")
    for rule in ("changed-bits", "not-locked", "unstable-digests"):
        manual = samebits("explain", rule, status=0).stdout
        assert "--update" in manual and "allow" not in manual


def test_any_json_report_can_be_rendered_again(samebits, scenario):
    path = scenario(FAULTY.replace("})))\nend", "}))) -- samebits: allow seed-reuse\nend"))
    arguments = ("audit", *QUICK, "--fail-on", "note", path)
    samebits(*arguments, "--format", "json", "-o", "report.json", status=1)
    assert samebits("merge", "report.json", status=1).stdout == samebits(*arguments, status=1).stdout


def test_update_refuses_digests_that_differ_on_a_rerun(gate, scenario, lock):
    arguments = ("--python", sys.executable, scenario(PROGRAM.replace("seed(1)", "seed()"), "train.py"))
    rules = [finding["rule"] for finding in errors(gate("--update", *arguments, status=1))]
    assert rules == ["unstable-digests", "unseeded-rng"]
    assert not lock.exists()
    gate("--update", "--digests", "none", "--vary", "rerun", *arguments)
    gate("--vary", "rerun", *arguments)


def test_incomplete_audit_leaves_the_entry(gate, scenario, lock):
    path = scenario(STEADY)
    gate("--update", path)
    written = lock.read_bytes()
    scenario("while true do end")
    gate("--update", "--timeout", 0.2, path, status=3)
    assert errors(gate("--timeout", 0.2, path, status=3)) == []
    assert lock.read_bytes() == written


def test_jobs_and_shards_give_the_report_of_one_process(samebits, scenario, lock):
    paths = [scenario(STEADY, f"set/{name}.lua") for name in "abc"] + [scenario(FAULTY, "set/d.lua")]
    samebits("gate", *QUICK, "--update", "set", status=0)
    written = lock.read_bytes()
    lock.unlink()
    samebits("gate", *QUICK, "--update", "--jobs", 3, "set", status=0)
    assert lock.read_bytes() == written

    edit(paths[1], "0.5", "0.25")
    shards = [f"{index}.json" for index in range(1, 6)]
    for index, name in enumerate(shards, 1):
        samebits("gate", *QUICK, "--shard", f"{index}/5", "--format", "json", "-o", name, "set", status=int(index == 2))
    for form in ("text", "json", "sarif", "html"):
        whole = samebits("gate", *QUICK, "--format", form, "set", status=1).stdout
        assert samebits("gate", *QUICK, "--format", form, "--jobs", 2, "set", status=1).stdout == whole
        assert samebits("merge", "--format", form, *reversed(shards), status=1).stdout == whole

    assert "shard 2/5" in samebits("merge", shards[0], *shards[2:], status=3).stdout
    samebits("merge", "--partial", shards[0], status=0)
    assert "twice" in samebits("merge", shards[0], shards[0], status=2).stderr
    samebits("merge", lock, status=2)
