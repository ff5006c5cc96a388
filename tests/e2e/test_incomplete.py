"""What crashed or went unseen makes an audit incomplete, and each report says what it covers."""

import json
import re
import signal
import sys

import pytest
from jobs import wait_until

TRAIN = """
    import random, samebits
    rng = random.Random(0)
    for _ in range(5):
        samebits.metric("loss", rng.random())
        samebits.step()
"""
FAIL = """
    import concurrent.futures as futures, multiprocessing, os, signal, subprocess, sys, threading, time
    def fail(*_):
        raise RuntimeError("boom")
    def run(workers):
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    if __name__ == "__main__":
        print("loss", 0.5)
        {}
"""


@pytest.fixture
def audit(samebits, scenario):
    def run(source, *options, **keywords):
        path = scenario(source, "train.py")
        return samebits.audit(path.name, "--python", sys.executable, "--vary=none", *options, **keywords)

    return run


def causes(report):
    return [gap["why"] for gap in report["not_checked"]]


@pytest.mark.parametrize(
    "start",
    [
        "run([threading.Thread(target=fail) for _ in range(2)])",
        "run([multiprocessing.get_context('fork').Process(target=fail) for _ in range(2)])",
        "run([multiprocessing.get_context('spawn').Process(target=fail)])",
        "os.wait() if os.fork() else fail()",
        "with futures.ThreadPoolExecutor() as pool: pool.submit(fail)",
        "with multiprocessing.Pool(1) as pool: pool.apply_async(fail).wait()",
        "subprocess.run([sys.executable, '-c', 'import train; train.fail()'])",
    ],
)
def test_a_crashed_worker_is_incomplete_with_its_exception_once(audit, start):
    report = audit(FAIL.format(start), status=3)
    assert report["verdict"] == "incomplete"
    assert sum("RuntimeError: boom" in cause for cause in causes(report)) == 1, causes(report)
    assert "Pool" in start or causes(report)[0] == "train.py:3: RuntimeError: boom"


@pytest.mark.parametrize(
    "start",
    [
        "run([multiprocessing.Process(target=signal.raise_signal, args=(9,))])",
        "subprocess.run([sys.executable, '-c', 'import signal; signal.raise_signal(9)'])",
    ],
)
def test_a_worker_that_a_signal_kills_is_incomplete(audit, start):
    report = audit(FAIL.format(start), status=3)
    assert causes(report)[0] == "it was killed by SIGKILL"


def test_failures_that_the_program_handles_and_workers_that_it_ends_are_clean(audit):
    handled = """
        with futures.ThreadPoolExecutor() as pool:
            assert pool.submit(fail).exception()
        with multiprocessing.Pool(1) as pool:
            pool.apply_async(fail, error_callback=print).wait()
        run([threading.Thread(target=sys.exit), multiprocessing.Process(target=sys.exit)])
        sleeper = multiprocessing.Process(target=time.sleep, args=(600,))
        sleeper.start(); sleeper.kill(); sleeper.join()
        server = subprocess.Popen([sys.executable, "-c", "print(); input()"], stdin=-1, stdout=-1)
        server.stdout.readline(); server.kill(); server.wait()
    """
    assert audit(FAIL.format(handled), status=0)["verdict"] == "clean"


def test_the_cause_is_the_first_ranks_exception_and_not_the_launchers(samebits, scenario):
    source = """
        import os, subprocess, sys
        if "RANK" in os.environ:
            raise ValueError("no data") if os.environ["RANK"] == "1" else OSError("the peer has gone")
        for rank in "10":
            subprocess.run([sys.executable, __file__], env={**os.environ, "RANK": rank})
        raise RuntimeError("BANNER")
    """
    scenario(source, "train.py")
    text = samebits("audit", "--python", sys.executable, "train.py", status=3).stdout
    assert text.count("train.py:3: ValueError: no data") == 1
    assert "BANNER" not in text and "peer" not in text


@pytest.mark.parametrize("option", ["-I", "-uE", "-S"])
def test_a_child_that_cannot_be_recorded_is_incomplete(audit, option):
    report = audit(FAIL.format(f"subprocess.run([sys.executable, '-W', 'ignore', '{option}', '-c', 'pass'])"), status=3)
    assert report["not_checked"][0]["what"] == "the Python that train.py:11 starts"


def test_a_script_that_a_shell_isolates_is_incomplete(samebits, scenario):
    scenario("print(0.5)", "train.py")
    line = f"{sys.executable} train.py; {sys.executable} -I -c pass"
    assert samebits.audit("--vary=none", "--", "sh", "-c", line, status=0)["verdict"] == "clean"
    report = samebits.audit("--vary=none", "--", "sh", "-c", line.replace("-c pass", "train.py"), status=3)
    assert report["not_checked"][0]["what"] == "train.py"


def test_a_child_whose_recorder_cannot_start_is_incomplete(audit):
    start = "subprocess.run([sys.executable, '-c', 'pass'], env={'SAMEBITS_LIBRARY': 'missing'})"
    assert causes(audit(FAIL.format(start), status=3))[0].startswith("the recorder failed to start")


def test_an_event_that_the_trace_refuses_is_incomplete(audit):
    # Planted: the recorder's Python asks for an event that its native module does not know.
    source = """
        import gc, sys
        journal = sys.modules["samebits.recorder.journal"]
        recorder = next(found for found in gc.get_objects() if issubclass(type(found), journal.Journal))
        with recorder.guard("new draws"):
            recorder.trace.emit("newer_event")
        print(0.5)
    """
    assert audit(source, status=3)["not_checked"][0]["what"] == "new draws"


def test_a_library_that_the_recorder_cannot_follow_is_incomplete(audit, scenario):
    scenario("", "pandas.py")
    report = audit("import pandas\nprint(0.5)", status=3)
    assert report["not_checked"][0]["what"] == "pandas tables"


@pytest.mark.parametrize(
    ("work", "verdict"),
    [
        ("print('data/cifar10 not found, skipping')", "incomplete"),
        ("names = sorted(os.listdir())", "incomplete"),
        ("import helper", "incomplete"),
        ("open('labels.txt', 'w').write('cat')", "clean"),
        ("print('accuracy', 0.5)", "clean"),
        ("print(random.Random(0).choice(['heads', 'tails']))", "clean"),
    ],
)
def test_a_run_in_which_nothing_was_seen_is_incomplete(audit, scenario, work, verdict):
    scenario("", "helper.py")
    report = audit("import os, random\n" + work)
    assert report["verdict"] == verdict
    assert causes(report)[0].startswith("no draw, op, step") == (verdict == "incomplete")


@pytest.mark.parametrize(
    ("leaves", "compared"), [("pass", False), ("print(noise)", True), ("open('noise', 'w').write(str(noise))", True)]
)
def test_a_program_that_leaves_no_result_is_told_so(audit, leaves, compared):
    report = audit("import random\nnoise = random.Random(0).random()\n" + leaves, status=0)
    assert ("whether the runs agree" not in [gap["what"] for gap in report["not_checked"]]) == compared
    assert [run["mode"] for run in report["runs"]] == ["eager"]


def test_every_format_says_what_was_covered(samebits, audit):
    covered = {"processes": 1, "steps": 5, "epochs": 0, "draws": 5, "results": 5, "stopped": False}
    report = audit(TRAIN, status=0)
    assert report["coverage"] == covered
    assert not any("--max-steps" in cause for cause in causes(report))

    gate = ["gate", "--update", "--vary=none", "--python", sys.executable, "train.py"]
    samebits(*gate, "--shard=1/1", "--format=json", "--output=shard.json", status=0)
    assert samebits.json("merge", "shard.json")["targets"][0]["coverage"] == covered
    for name in ("text", "markdown", "html", "junit", "sarif"):
        text = samebits("merge", "shard.json", "--format", name, status=0).stdout
        assert text.count("1 process, 5 steps, 0 epochs, 5 draws, 5 results") == 1, name


def test_a_scenarios_steps_are_counted(samebits, scenario):
    path = scenario("for step in sb.steps(3) do sb.metric('x', sb.random.uniform({ 8 })) end")
    coverage = samebits.audit(path, "--vary=none", status=0)["coverage"]
    assert (coverage["steps"], coverage["draws"], coverage["results"]) == (3, 3, 3)


def test_a_stopped_run_says_what_it_never_came_to(audit):
    report = audit(TRAIN, "--max-steps", 2, status=0)
    assert (report["coverage"]["steps"], report["coverage"]["stopped"]) == (2, True)
    assert report["not_checked"][-1]["what"] == "an evaluation or a checkpoint"


def test_a_trace_stops_at_its_size_limit(samebits, audit, scenario):
    report = audit(TRAIN.replace("range(5)", "range(2000)"), "--max-trace-size=8K", status=3)
    assert "at most 8 KiB" in causes(report)[0] and "--max-trace-size" in causes(report)[0]

    path = scenario("for step in sb.steps(2000) do sb.metric('x', sb.random.uniform({ 8 })) end")
    assert "at most 8 KiB" in json.dumps(samebits.audit(path, "--vary=none", "--max-trace-size=8K", status=3))
    samebits.run(path, "--trace", "kept")
    refusal = samebits("audit", "kept", "--max-trace-size=8K", status=2).stderr
    assert re.search(r"kept/\S+sbtrace: a trace may hold at most 8 KiB", refusal)


# Its planted fault needs one run to prove, and it hangs from its second run on.
HANGS_LATER = """
    import os, random, sys, time, samebits
    try:
        os.mkdir(sys.argv[1])
    except FileExistsError:
        os.mkdir(sys.argv[1] + "/hanging")
        time.sleep(600)
    weight = 0.0
    for _ in range(4):
        samebits.step()
        random.seed(0)
        weight -= random.gauss(0, 1) + random.random()
        samebits.metric("weight", weight)
"""


@pytest.mark.parametrize("command", [["audit"], ["gate", "--update"]])
def test_ctrl_c_reports_what_the_finished_runs_proved(jobs, scenario, tmp_path, command):
    scenario(HANGS_LATER, "train.py")
    program = [sys.executable, "train.py", "started"]
    audit = jobs.start(*command, "--in-place", "--format=json", "--", *program)
    assert wait_until((tmp_path / "started/hanging").exists)
    audit.send_signal(signal.SIGINT)
    (report,) = json.loads(audit.communicate(timeout=60)[0])["targets"]
    assert audit.returncode == -signal.SIGINT
    assert report["incomplete"] and [finding["rule"] for finding in report["findings"]] == ["repeated-sample"]
    assert not (tmp_path / "samebits.lock").exists()


def test_a_timeout_reports_what_the_finished_runs_proved(samebits, scenario):
    scenario(HANGS_LATER, "train.py")
    report = samebits.audit("--in-place", "--vary=rerun", "--timeout=3", "--", sys.executable, "train.py", "started")
    assert report["incomplete"] and [finding["rule"] for finding in report["findings"]] == ["repeated-sample"]
