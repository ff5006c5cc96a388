"""Programs that start other processes: each is recorded, and paired with its twin in the next run."""

import json
import sys

import pytest

# Each process draws from the stream that its argument names, and takes a step with it.
TRAIN = """
    import os, random, sys, samebits
    def train(seed):
        rng, weight = random.Random(seed), 0.0
        for _ in range(3):
            samebits.step()
            weight -= 0.1 * rng.gauss(0, 1) + rng.random()
            samebits.metric("weight", weight)
"""
LAUNCH = """
    import os, subprocess, sys
    for rank in sys.argv[2:]:
        subprocess.run([sys.executable, sys.argv[1]], env={**os.environ, "RANK": rank}, check=True)
"""


def rules(report):
    return [finding["rule"] for finding in report["findings"] if finding["severity"] != "note"]


def headers(samebits, folder):
    """The rank of each recorded process, by its name."""
    found = {}
    for file in (samebits.folder / folder).glob("*.sbtrace"):
        header = json.loads(samebits("show", "--format", "json", file).stdout.splitlines()[0])
        found[header["process"]] = header["rank"]
    return found


@pytest.fixture
def audit(samebits, scenario):
    def run(source, *options, **keywords):
        return samebits.audit(scenario(source, "train.py"), "--python", sys.executable, *options, **keywords)

    return run


@pytest.mark.parametrize(
    "start",
    [
        'subprocess.run(command, env={**os.environ, "PYTHONPATH": "src"})',
        "subprocess.run(command, env={}, close_fds=False)",
        'os.environ["PYTHONPATH"] = "src"; os.system(shlex.join(command))',
        'subprocess.run("PYTHONPATH=src " + shlex.join(command), shell=True)',
        'subprocess.run("unset PYTHONPATH; " + shlex.join(command), shell=True, env={})',
        'os.execve(command[0], command, {"PYTHONPATH": "src"})',
    ],
)
def test_a_child_with_its_own_environment_is_recorded(audit, start):
    source = f"""
        import os, shlex, subprocess, sys
        print("prepared", 0.5)
        command = [sys.executable, "-c", "import random; print('loss', random.random())"]
        {start}
    """
    assert rules(audit(source, "--vary=rerun", status=1)) == ["unseeded-rng"]


def test_a_child_keeps_the_path_that_it_was_given(audit, scenario):
    scenario("VALUE = 0.25", "src/settings.py")
    source = """
        import subprocess, sys
        subprocess.run([sys.executable, "-c", "import settings; print(settings.VALUE)"], env={"PYTHONPATH": "src"})
    """
    assert audit(source, "--vary=none", status=0)["verdict"] == "clean"


def test_a_program_that_turns_into_another_has_not_crashed(audit):
    source = """
        import os, random, sys
        if len(sys.argv) == 1:
            os.listdir()
            try:
                os.execvp("no-such-command", ["no-such-command"])
            except FileNotFoundError:
                os.execv(sys.executable, [sys.executable, __file__, "--train"])
        print(random.Random(1).random())
    """
    report = audit(source, "--vary=rerun", status=0)
    assert report["verdict"] == "clean" and report["runs"][0]["digest"]


def test_a_program_is_still_recorded_after_an_exec_that_failed(audit, scenario):
    scenario("not a program", "broken").chmod(0o755)
    source = """
        import os, random
        try:
            os.execv("./broken", ["broken"])
        except OSError:
            print(random.random())
    """
    assert rules(audit(source, "--vary=rerun", status=1)) == ["unseeded-rng"]


def test_local_ranks_pair_whatever_order_they_start_in(samebits, scenario):
    scenario(TRAIN, "training.py")
    source = """
        import os, subprocess, sys, training
        if "LOCAL_RANK" not in os.environ:
            for rank in sys.argv[1]:
                subprocess.run([sys.executable, __file__], env={**os.environ, "LOCAL_RANK": rank}, check=True)
        training.train(int(os.environ.get("LOCAL_RANK", 0)))
    """
    scenario(source, "train.py")
    first, second = (samebits.run("--trace", order, "--", sys.executable, "train.py", order) for order in ("12", "21"))
    assert first["digest"] == second["digest"]
    assert headers(samebits, "21") == {"": 0, "rank1": 1, "rank2": 2}


@pytest.mark.parametrize(("seed", "found"), [("rank", []), ("rank % 2", ["repeated-sample"])])
def test_the_launchers_that_slurm_starts_are_no_ranks(samebits, scenario, seed, found):
    scenario(TRAIN, "training.py")
    scenario(LAUNCH, "launch.py")
    scenario(f'import os, training\nrank = int(os.environ["RANK"])\ntraining.train({seed})', "train.py")
    for node in (0, 1):
        command = [sys.executable, "launch.py", "train.py", 2 * node, 2 * node + 1]
        slurm = {"SLURM_PROCID": str(node), "SLURM_STEP_NUM_TASKS": "2"}
        samebits.run("--trace", f"node{node}", "--", *command, env=slurm)
    assert headers(samebits, "node1") == {"task1": -1, "rank2": 2, "rank3": 3}
    assert rules(samebits.audit("node0", "node1")) == found


@pytest.mark.parametrize(
    "slurm",
    [
        {"SLURM_PROCID": "0"},
        {"SLURM_PROCID": "0", "SLURM_NTASKS": "4"},
        {"SLURM_PROCID": "0", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "1"},
    ],
)
def test_a_lock_from_outside_slurm_passes_inside_it(samebits, scenario, slurm):
    scenario(TRAIN, "training.py")
    gate = ["gate", "--vary=none", "--python", sys.executable, scenario("import training\ntraining.train(0)", "a.py")]
    samebits(*gate, "--update", status=0)
    samebits(*gate, env=slurm, status=0)


def test_a_lock_that_calls_the_only_process_a_rank_still_passes(samebits, scenario):
    """The first release wrote such locks inside Slurm."""
    scenario(TRAIN, "training.py")
    gate = ["gate", "--vary=none", "--python", sys.executable, scenario("import training\ntraining.train(0)", "a.py")]
    samebits(*gate, "--update", status=0)
    # That release's digests, for this machine.
    path = samebits.folder / "samebits.lock"
    lock = json.loads(path.read_text()) | {"version": 1}
    series = {"metric weight of rank0": "3a7666ce49d116c1 AAAArqv0nW"}
    lock["targets"][0]["digests"] = {"steps": ["AAAAAAAArqQJv0TlnWKw"], "span": 1, "series": series}
    path.write_text(json.dumps(lock))
    samebits(*gate, env={"SLURM_PROCID": "0"}, status=0)
    scenario("import training\ntraining.train(1)", "a.py")
    samebits(*gate, env={"SLURM_PROCID": "0"}, status=1)
