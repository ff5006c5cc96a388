"""The corpus and its variants. A run of TensorFlow takes seconds to start, so the quick selection varies little."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest
from tests.frameworks.conftest import FAULT
from tests.frameworks.verdicts import alarms, assert_clean, assert_located

HERE = Path(__file__).parent
# With the factors that bear on each.
QUICK = {
    "clean-jax-checkpoint-recompute-fixed": "mode,recording",
    "clean-tf-paired-flip-fixed": "none",
    "jax-numpy-draw-in-jit-bug": "none",
    "jax-shard-map-replicated-key-fixed": "rerun",
    "jax-vmap-shared-key-bug": "none",
    "tf-cache-after-augment-bug": "none",
    "tf-numpy-draw-in-map-bug": "none",
    "tf-restore-replays-noise-bug": "none",
    "tf-thread-count-matmul-fixed": "recording",
    "tf-xla-stateless-draws-bug": "mode",
    "jax_keys": "none",
    "jax_python_rate": "mode",
    "jax_tensor_parallel": "none",
    "tf_custom_loop": "none",
    "tf_keras_2": "none",
    "tf_keras_fit": "none",
    "tf_pinned_variable": "none",
    "tf_loop_race": "none",
    "tf_two_devices": "device",
    "tf_weighted_loss": "none",
}
CHAIN = """
import tensorflow as tf

w = tf.Variable(tf.eye(3))

def step(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.sin(x @ w))
    w.assign_sub(tape.gradient(loss, w))

# graph
step(tf.ones((2, 3)))
"""


def cases(paths, name):
    return [
        pytest.param(path, name(path), id=name(path), marks=() if name(path) in QUICK else pytest.mark.slow)
        for path in sorted(paths)
    ]


CORPUS = cases(HERE.glob("corpus/*/*.py"), lambda path: f"{path.parent.name}-{path.stem}")
PROGRAMS = cases(HERE.glob("programs/*.py"), lambda path: path.stem)


@pytest.mark.parametrize(("path", "name"), CORPUS)
def test_case(samebits, factors, tmp_path, path, name):
    if name == "tf-fit-same-order-each-epoch-bug" and tuple(map(int, version("keras").split(".")[:2])) >= (3, 16):
        pytest.skip("Keras 3.16 shuffles arrays by the epoch, so the program has no fault")
    case = json.loads(path.with_name("case.json").read_text())
    shutil.copy(path, tmp_path / "train.py")
    report = samebits.audit(*factors(QUICK.get(name)), "train.py")
    if path.stem == "bug":
        assert_located(report, case["rules"], case["lines"])
    else:
        found = [finding for finding in report["findings"] if finding["severity"] != case.get("tolerates")]
        assert_clean({**report, "findings": found})


@pytest.mark.parametrize(("path", "name"), PROGRAMS)
def test_correct_program_passes(samebits, factors, program, path, name):
    program(path)
    assert_clean(samebits.audit(*factors(QUICK.get(name)), "train.py"))


@pytest.mark.parametrize(("path", "name"), PROGRAMS)
def test_each_planted_fault_gives_one_finding(samebits, factors, program, path, name):
    _, lines = program(path, planted=True)
    report = samebits.audit(*factors(QUICK.get(name)), "train.py")
    found = alarms(report)
    assert sorted(finding["rule"] for finding in found) == sorted(FAULT.findall(path.read_text())), found
    for finding in found:
        assert_located({**report, "findings": [finding]}, [finding["rule"]], lines)


@pytest.mark.parametrize("name", ["jax_validation", pytest.param("tf_validation", marks=pytest.mark.slow)])
def test_replays_prove_a_repeat_in_training(samebits, program, name):
    program(HERE / "programs" / f"{name}.py", planted=True)
    (finding,) = alarms(samebits.audit("--vary=none", "train.py"))
    assert finding["severity"] == "error"
    assert "other values in either copy change" in json.dumps(finding)


def test_tape_is_explained_as_in_the_scenario(samebits, tmp_path, root):
    shutil.copy(HERE / "corpus/tf-tape-repeats-noise/bug.py", tmp_path / "train.py")
    (real,) = alarms(samebits.audit("--vary=none", "train.py"))
    (replayed,) = alarms(samebits.audit("--vary=none", root / "scenarios/examples/taped_function_repeats.lua"))
    assert real["why"].replace(real["evidence"]["seed"], "") == replayed["why"].replace(
        replayed["evidence"]["seed"], ""
    )
    assert "tf.random.Generator made outside the function" in real["fix"]  # as in fixed.py


@pytest.mark.parametrize("in_graph", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_digests_lead_from_op_to_op(samebits, tmp_path, in_graph):
    (tmp_path / "train.py").write_text(CHAIN.replace("# graph", "step = tf.function(step)" if in_graph else ""))
    samebits("run", "--trace", "trace", "train.py", status=0)
    events = [json.loads(line) for line in samebits("show", "--format", "json", "trace", status=0).stdout.splitlines()]
    sites = {event["id"]: event["op"] for event in events if event["event"] == "site"}
    first = {sites[event["site"]]: event for event in reversed(events) if event["event"] == "op"}
    assert first["MatMul"]["output"]["digest"] in first["Sin"]["inputs"]
    assert first["Sin"]["output"]["digest"] in first["Mean"]["inputs"]
