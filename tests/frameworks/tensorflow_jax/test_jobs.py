"""Resumes, races and runs that would take too long."""

import re
from pathlib import Path

import pytest
from tests.frameworks.verdicts import alarms, assert_clean, assert_located

HERE = Path(__file__).parent
JOBS = HERE / "programs" / "jobs"
RESUME = ["--vary=resume", "--resume-at=3", "train.py"]
# With the words by which the repair names what was lost.
REPAIRS = {
    "jax_nnx": "the counters and keys in model",
    "jax_orbax": "`slots`",
    "keras_file": "without compiling again",
    "tf_checkpoint": "`optimizer`",
}
QUICK = ("jax_orbax", "tf_checkpoint")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in REPAIRS]
)
def test_a_resume_that_loses_state(samebits, program, name):
    rules, lines = program(JOBS / f"{name}.py", planted=True)
    report = samebits.audit(*RESUME)
    assert_located(report, rules, lines, most=1)
    assert REPAIRS[name] in alarms(report)[0]["fix"]


@pytest.mark.slow
@pytest.mark.parametrize("name", REPAIRS)
def test_a_whole_resume_is_clean(samebits, program, name):
    program(JOBS / f"{name}.py")
    report = samebits.audit(*RESUME)
    assert_clean(report)
    assert "resume" not in [gap["what"] for gap in report["not_checked"]]


@pytest.mark.parametrize("planted", [True, False])
def test_a_restart_within_one_jax_process(samebits, program, tmp_path, planted):
    rules, _ = program(JOBS / "jax_orbax.py", planted)
    train = tmp_path / "train.py"
    train.write_text(train.read_text().replace("job(6)", "job(3)\njob(6)"))
    report = samebits.audit("--vary=none", "train.py")
    assert [finding["rule"] for finding in alarms(report)] == (rules if planted else [])


@pytest.mark.slow
def test_a_map_that_repeats_and_races_gets_both_findings(samebits, tmp_path):
    source = (HERE / "corpus/tf-parallel-map-stateful-rng/bug.py").read_text()
    (tmp_path / "train.py").write_text(source.replace(".repeat(3)", "").replace(" steps_per_epoch=8,", ""))
    found = alarms(samebits.audit("--vary=rerun", "train.py"))
    assert sorted(finding["rule"] for finding in found) == ["repeated-sample", "unstable-input"]


def test_a_python_number_in_the_state_is_the_same_without_jit(samebits, scenario):
    source = """
        import jax

        @jax.jit
        def update(count, w):
            return count + 1, w - 0.25 * jax.grad(lambda w: (w * w).sum())(w)

        state = 0, jax.numpy.ones(2)
        for _ in range(3):
            state = update(*state)
    """
    assert_clean(samebits.audit("--vary=mode", scenario(source, "train.py")))


@pytest.mark.slow
def test_the_run_without_jit_has_a_budget(samebits, scenario):
    source = """
        import jax

        def walk(_, state):
            key, x = state
            key, step = jax.random.split(key)
            return key, 0.9 * x + jax.numpy.sum(jax.lax.fori_loop(0, 3000, lambda _, y: y * 0.5, x)) + step.size

        print(jax.lax.fori_loop(0, 5000, walk, (jax.random.key(0), jax.numpy.ones(2)))[1].sum() > 0)
        print(jax.random.normal(jax.random.key(1)))
    """
    report = samebits.audit("--vary=mode", scenario(source, "train.py"))
    assert_clean(report)
    assert any(re.search(r"stopped after \d+ s", gap["why"]) for gap in report["not_checked"])
