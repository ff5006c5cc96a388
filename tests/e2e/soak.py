"""The long tests of faults and of steadiness, which `scripts/test --soak` runs.

$SAMEBITS_SOAK_LOAD is the number of busy processes beside them: by default, one for each processor.
"""

import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import defaultdict

import pytest

AUDITS = 200
KILLS = 40
TRAINING = """
    local params = sb.scenario { numerics = "reproducible" }
    local w = sb.variable("w", sb.zeros({ 64 }))
    local checkpoint = sb.checkpoint("state", { w })
    checkpoint:restore()
    for _ in sb.steps(20) do
      w:assign(w + sb.random.normal({ 64 }))
      sb.metric("w", w)
      checkpoint:save()
    end
"""
KERNEL = """
    sb.kernel { op = "sqrt", source = [[
      kernel void planted(global const float* a, global float* out, int n) { %s }
    ]] }
    for _ in sb.steps(2) do sb.metric("x", sb.sqrt(sb.ones({ 4 }))) end
"""


@pytest.fixture(scope="module", autouse=True)
def load():
    count = int(os.environ.get("SAMEBITS_SOAK_LOAD", len(os.sched_getaffinity(0))))
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"
    spinners = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(count)]
    yield
    for spinner in spinners:
        spinner.kill()
        spinner.wait()


def test_clean_scenarios_get_the_same_verdict_every_time(samebits, jobs, root):
    paths = [root / "scenarios/examples/clean_mlp.lua", *sorted(root.glob("scenarios/*/*_fixed.lua"))]
    outcomes = defaultdict(set)
    for turn in range(AUDITS):
        path = paths[turn % len(paths)]
        report = samebits.audit(path, "--require", "opencl", env=jobs.env, status=0)
        findings = tuple((f["rule"], f["severity"], f["location"]["line"]) for f in report["findings"])
        outcomes[path.name].add((report["verdict"], findings, report["runs"][0]["digest"]))
    for name, seen in outcomes.items():
        assert [verdict for verdict, _, _ in seen] == ["clean"], f"{name}: {seen}"


@pytest.mark.parametrize("victim", ["auditor", "interrupt", "child"])
def test_a_kill_at_any_moment(samebits, jobs, scenario, tmp_path, no_opencl, victim):
    jobs.env.update(no_opencl)
    targets = scenario(TRAINING, "a.lua"), scenario(TRAINING, "b.lua")
    command = ("gate", "--update", "--jobs", 2, *targets, "--format", "json", "--output", "report.json")
    started = time.monotonic()
    samebits(*command, env=jobs.env, status=0)
    duration = time.monotonic() - started
    lock, files = (tmp_path / "samebits.lock").read_bytes(), sorted(tmp_path.iterdir())

    chance, statuses = random.Random(victim), []
    for _ in range(KILLS):
        gate = jobs.start(*command)
        time.sleep(chance.uniform(0, duration))
        if victim == "child":
            children = sorted(set(jobs.processes()) - {gate.pid})
            jobs.signal(chance.sample(children, min(1, len(children))), signal.SIGKILL)
        else:
            gate.send_signal(signal.SIGKILL if victim == "auditor" else signal.SIGINT)
        errors = gate.communicate(timeout=120)[1]
        statuses.append(gate.returncode)
        jobs.check_nothing_is_left()
        assert ((tmp_path / "samebits.lock").read_bytes(), sorted(tmp_path.iterdir())) == (lock, files)
        for target in json.loads((tmp_path / "report.json").read_text())["targets"]:
            assert target["findings"] == [], errors
            whole = len(target["runs"]) == 6 and all(run["digest"] for run in target["runs"])
            assert target["verdict"] == "incomplete" or (target["verdict"] == "clean" and whole)
    expected = {"auditor": -signal.SIGKILL, "interrupt": -signal.SIGINT, "child": 3}[victim]
    assert set(statuses) - {0} == {expected}


@pytest.mark.parametrize(
    ("body", "outcome", "timeout"),
    [
        ("((global volatile float*)0)[n] = 1;", "crashed", 600),
        ("global volatile float* flag = out; while (*flag == 0) {}", "timed-out", 10),
    ],
)
def test_a_kernel_that_takes_the_driver_down(samebits, jobs, scenario, body, outcome, timeout):
    report = samebits.audit(scenario(KERNEL % body), "--vary", "device", "--timeout", timeout, env=jobs.env, status=3)
    assert [run["outcome"] for run in report["runs"]][:2] == ["completed", outcome]
