"""What the scenarios in scenarios/examples promise."""

import struct

import pytest

CELLS = [("--mode", mode, "--device", device) for mode in ("graph", "eager") for device in ("cpu", "opencl")]


@pytest.fixture
def example(root):
    return lambda name: root / "scenarios" / "examples" / f"{name}.lua"


def alarms(report):
    return [finding for finding in report["findings"] if finding["severity"] != "note"]


def float32(value):
    return struct.unpack("f", struct.pack("f", value))[0]


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_the_taped_function_gives_tensorflows_values_twice(samebits, example, device):
    noise = samebits.metrics(example("taped_function_repeats"), "--mode", "graph", "--device", device)["noise"]
    reported = [0.019757032, 0.5400312, 0.51667833, 0.4683528, 0.14856052]
    assert [float32(value) for (value,) in noise] == [float32(value) for value in reported for _ in range(2)]


def test_the_taped_function_has_one_error_that_explains_the_two_kernels(samebits, example):
    (finding,) = alarms(samebits.audit(example("taped_function_repeats"), status=1))
    assert (finding["rule"], finding["severity"], finding["location"]["line"]) == ("repeated-sample", "error", 6)
    assert {related["line"] for related in finding["related"]} == {16, 22}
    assert "separate kernels with one seed" in samebits("audit", example("taped_function_repeats")).stdout


def test_the_shared_key_has_one_error_that_names_both_lines(samebits, example):
    (finding,) = alarms(samebits.audit(example("shared_key"), status=1))
    assert (finding["rule"], finding["severity"]) == ("seed-reuse", "error")
    assert {finding["location"]["line"], finding["related"][0]["line"]} == {7, 8}


def test_the_embedding_gradient_races_on_opencl(samebits, example):
    report = samebits.audit("--require", "opencl", example("embedding_gradient"), status=1)
    errors = [finding for finding in report["findings"] if finding["severity"] == "error"]
    assert {finding["rule"] for finding in errors} == {"nondeterministic-reduction"}
    assert 11 in {finding["location"]["line"] for finding in errors}


def test_reproducible_numerics_repair_the_embedding_gradient(samebits, example):
    report = samebits.audit("--numerics", "reproducible", example("embedding_gradient"), status=0)
    assert (report["verdict"], report["findings"]) == ("clean", [])


@pytest.mark.parametrize(
    "name", ["clean_mlp", "shared_key_fixed", "taped_function_repeats_fixed", "embedding_gradient_fixed"]
)
def test_the_repaired_scenarios_are_clean(samebits, example, name):
    report = samebits.audit("--require", "opencl", example(name), status=0)
    assert (report["verdict"], alarms(report), report["not_checked"]) == ("clean", [], [])


def test_the_mlp_learns(samebits, example):
    losses = [loss for (loss,) in samebits.metrics(example("clean_mlp"))["loss"]]
    assert max(losses[-10:]) < losses[0] / 20


@pytest.mark.parametrize(("steps", "batch", "width"), [(200, 64, 128), (5, 1, 1), (5, 37, 61), (3, 257, 1031)])
def test_the_mlp_has_one_digest_everywhere(samebits, example, steps, batch, width):
    sizes = ("--param", f"steps={steps}", "--param", f"batch={batch}", "--param", f"width={width}")
    settings = [*CELLS, ("--threads", "1"), ("--threads", "3"), ("--threads", "8")]
    assert len({samebits.run(example("clean_mlp"), *sizes, *setting)["digest"] for setting in settings}) == 1


@pytest.mark.parametrize("mode", ["graph", "eager"])
def test_oclgrind_agrees_with_the_cpu(samebits, example, oclgrind, mode):
    small = (example("clean_mlp"), "--param", "steps=2", "--param", "batch=3", "--param", "width=5", "--mode", mode)
    assert samebits.run(*small, "--device", "opencl", env=oclgrind)["digest"] == samebits.run(*small)["digest"]


def test_without_opencl_the_cpu_audit_says_what_it_left_out(samebits, example, no_opencl):
    report = samebits.audit(example("shared_key"), env=no_opencl, status=1)
    assert {run["device"] for run in report["runs"]} == {"cpu"}
    assert ["opencl" in gap["what"] for gap in report["not_checked"]] == [True]
