"""Which runs an audit of a Python program makes. These programs need only the standard library."""

import json
import sys

import pytest

LOG_ENVIRONMENT = """
    import json, os, random, sys
    random.seed(1)
    print(random.random())
    names = "PYTHONHASHSEED OMP_NUM_THREADS MALLOC_PERTURB_ SAMEBITS_RECORD SAMEBITS_SEED SAMEBITS_PARAM_BATCH_SIZE"
    seen = {name: os.environ.get(name) for name in names.split()}
    assert sys.argv[1] == "--out=" + os.environ["SAMEBITS_RUN_DIR"]
    with open(os.path.join(os.environ["SAMEBITS_RUN_DIR"], "mine"), "x"), open(os.environ["LOG"], "a") as log:
        log.write(json.dumps(seen) + "\\n")
"""


def runs_of(samebits, scenario, tmp_path, source):
    """Each run's row in the report, and the variables in which each start of the program differed from the first."""
    command = [sys.executable, scenario(source, "train.py"), "--out={run_dir}"]
    options = ["--format", "json", "--in-place", "--seed", 3, "--param", "batch-size=8"]
    env = {"PYTHONHASHSEED": "5", "OMP_NUM_THREADS": "2", "LOG": str(tmp_path.parent / f"{tmp_path.name}.log")}
    result = samebits("audit", *options, "--", *command, env=env)
    assert "will run several times" in result.stderr.splitlines()[0]
    (report,) = json.loads(result.stdout)["targets"]
    with open(env["LOG"]) as log:
        baseline, *others = map(json.loads, log)
    assert (baseline["PYTHONHASHSEED"], baseline["SAMEBITS_SEED"]) == ("5", "3")
    assert baseline["SAMEBITS_PARAM_BATCH_SIZE"] == "8"
    return report["runs"], [[name for name in seen if seen[name] != baseline[name]] for seen in others]


def test_harmless_factors_share_one_run(samebits, scenario, tmp_path):
    runs, changes = runs_of(samebits, scenario, tmp_path, LOG_ENVIRONMENT)
    assert [run["factor"] for run in runs] == ["baseline", "rerun", "threads"]
    assert runs[1]["varied"] == ["rerun", "hash-seed", "memory-fill", "recording", "entropy"]
    assert changes == [["PYTHONHASHSEED", "MALLOC_PERTURB_", "SAMEBITS_RECORD"], ["OMP_NUM_THREADS"]]


def test_factors_get_runs_of_their_own_when_the_results_differ(samebits, scenario, tmp_path):
    runs, changes = runs_of(samebits, scenario, tmp_path, LOG_ENVIRONMENT + "    print(hash('a'))")
    factors = ["baseline", "rerun", "hash-seed", "memory-fill", "recording", "entropy", "threads"]
    assert [run["factor"] for run in runs] == factors
    assert changes[1:4] == [[], ["PYTHONHASHSEED"], ["MALLOC_PERTURB_"]]


def test_a_crash_is_incomplete_and_shows_the_last_output(samebits, scenario):
    path = scenario('print("so far so good")\nraise ValueError("no data")', "train.py")
    report = samebits.audit(path, "--python", sys.executable, status=3)
    (run,) = report["runs"]
    assert (report["verdict"], run["outcome"], run["error"]["location"]["line"]) == ("incomplete", "crashed", 2)
    assert run["last_output"].startswith("so far so good")
    assert run["last_output"].endswith("ValueError: no data")


@pytest.mark.parametrize("command", [["true"], [sys.executable, "-I", "-c", "pass"]])
def test_a_command_without_recorded_python_is_incomplete(samebits, command):
    report = samebits.audit("--", *command, status=3)
    assert report["verdict"] == "incomplete"
    assert "started no Python" in report["not_checked"][0]["why"]


def test_run_passes_a_programs_streams_through(samebits, scenario):
    path = scenario('import sys\nprint("out")\nprint("err", file=sys.stderr)', "train.py")
    result = samebits("run", path, "--python", sys.executable, status=0)
    assert result.stdout.startswith("out\ndigest ")
    assert result.stderr == "err\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --device opencl", "applies to scenarios"),
        ("audit --vary resume", "needs --resume-at"),
        ("audit --resume-command true", "needs --resume-at"),
        ("audit --python no-such-python", "--python PATH"),
    ],
)
def test_what_a_program_cannot_follow_is_refused(samebits, scenario, arguments, message):
    assert message in samebits(*arguments.split(), scenario("pass", "train.py"), status=2).stderr
