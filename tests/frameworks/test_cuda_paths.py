"""The code for CUDA, as far as it can run on the CPU. tests/gpu has the tests that need the real device."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from tests.frameworks.test_recording import events
from tests.frameworks.verdicts import alarms, assert_clean, assert_located

GPU_PROGRAMS = Path(__file__).parents[1] / "gpu" / "programs"
ON_DEVICE = {"SAMEBITS_DIGESTS": "device"}


def test_no_failure_of_a_hook_reaches_the_program(samebits, program, tmp_path):
    program("failing_hooks.py")
    samebits("run", "train.py")
    outcome = json.loads((tmp_path / "outcome.json").read_text())
    assert outcome["broken"] == [] and outcome["failed"] > 100


def test_attentions_unwritten_results_are_no_race(samebits, program):
    program("attention_stand_in.py")
    report = samebits.audit("--vary=rerun,memory-fill", "train.py")
    assert [finding["rule"] for finding in report["findings"]] == ["unseeded-rng"]


def test_a_capture_is_not_recorded_and_each_replay_is_a_step(samebits, program):
    program("graph_stand_in.py")
    samebits("run", "--trace=trace", "train.py", status=0)
    assert not {"addmm", "bernoulli_"} & {event["op"] for event in events(samebits, "trace", "op")}
    assert events(samebits, "trace", "step")[-1]["step"] == 3
    assert "the inside of CUDA graphs" in [gap["what"] for gap in events(samebits, "trace", "gap")]


def test_digests_on_the_device_tell_apart_what_the_hosts_do(samebits, scenario):
    source = """
        import torch

        x = torch.arange(24.0).view(4, 6)
        large = torch.arange(5_000_000.0)
        same = [x + 0, x.clone(), torch.cat([x[:1], x[1:]]), large + 0, large.clone()]
        other = [x.flip(0), x.flip(1), -x, x * 0, x[:2] * 0, large.roll(1 << 21), x.half()[0, 1:].clone(), x > 3]
        read = [x.t().sum(), x[:, ::2].sum(), x.half()[0, 1:5].sum(), x.half()[0, 1:5].clone().sum()]
        for count in range(5000):  # more than one batch
            x = x + 1
        print(x.sum())
    """
    scenario(source, "train.py")

    def pattern(name, env):
        """Each digest as the place where it first occurs."""
        samebits("run", f"--trace={name}", "train.py", status=0, env=env)
        digests = [one for op in events(samebits, name, "op") for one in (*op["inputs"], op["output"]["digest"])]
        first = {digest: at for at, digest in reversed(list(enumerate(digests)))}
        return digests, [first[digest] for digest in digests]

    (host, host_pattern), (device, device_pattern) = pattern("host", {}), pattern("device", ON_DEVICE)
    assert device_pattern == host_pattern and device != host


@pytest.mark.parametrize("planted", [True, False])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("generators", ["--vary=none"]),
        pytest.param("resume", ["--vary=resume", "--resume-at=3"], marks=pytest.mark.slow),
        pytest.param("unseeded", ["--vary=rerun"], marks=pytest.mark.slow),
    ],
)
def test_the_gpu_programs_with_digests_on_the_device(samebits, program, name, options, planted):
    rules, lines = program(GPU_PROGRAMS / f"{name}.py", planted)
    report = samebits.audit(*options, "train.py", env=ON_DEVICE)
    if planted:
        assert_located(report, rules, lines, most=1)
    else:
        assert_clean(report)


def test_a_race_is_located_with_digests_on_the_device(samebits, program):
    program(Path(__file__).parent / "corpus" / "index-backward-race" / "bug.py")
    (finding,) = alarms(samebits.audit("--vary=rerun", "--max-steps=2", "train.py", env=ON_DEVICE))
    assert finding["rule"] == "nondeterministic-reduction" and "index_put" in finding["message"]


def test_the_gpu_tests_fail_without_a_gpu(root):
    command = [root / "scripts" / "test", "--gpu", sys.executable]
    done = subprocess.run(
        command, capture_output=True, text=True, env={"PATH": "/usr/bin:/bin", "CUDA_VISIBLE_DEVICES": ""}
    )
    assert done.returncode == 1 and "no GPU" in done.stderr
