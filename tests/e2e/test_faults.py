"""Kills, full disks, read-only folders and broken drivers: never a clean verdict, a damaged file or a leftover."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from jobs import wait_until

ONE_RUN = ("--vary", "none")
STEPS = """
    local params = sb.scenario { numerics = "reproducible", params = { steps = 3 } }
    for _ in sb.steps(params.steps) do sb.metric("x", sb.random.uniform({ 64 }) + 1) end
"""
ENDLESS = """
    for step in sb.steps(9) do
      sb.metric("x", step)
      if step == 3 then print("started") while true do end end
    end
"""
SAVING = """
    local params = sb.scenario { params = { size = 1 } }
    local checkpoint = sb.checkpoint("state", { sb.variable("w", sb.ones({ params.size })) })
    for _ in sb.steps(3) do pcall(checkpoint.save, checkpoint) end
"""
# Its worker leaves the process group, as those of torchrun do, and neither yields to a polite signal.
STUBBORN = """
    import os, signal, time
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    if os.fork() == 0:
        os.setsid()
        print("started", flush=True)
    time.sleep(600)
"""
DRAWING = "import random\nrandom.seed(1)\nfor _ in range(2000):\n    print(random.random())"
# Root would write into any folder.
WITHOUT_PRIVILEGE = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


def files_up_to(size):
    return ["prlimit", f"--fsize={size}"]


def start_hanging(jobs, *arguments):
    job = jobs.start(*arguments)
    assert "started\n" in iter(job.stderr.readline, "")
    assert list(jobs.temporary.iterdir())
    return job


def runs_of(jobs):
    return [pid for pid, line in jobs.processes().items() if b"__replay" in line]


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
@pytest.mark.parametrize(("source", "name"), [(ENDLESS, "a.lua"), (STUBBORN, "a.py")], ids=["scenario", "program"])
def test_nothing_outlives_the_auditor(jobs, scenario, source, name, number):
    audit = start_hanging(jobs, "audit", scenario(source, name))
    os.killpg(audit.pid, number)  # as a terminal does
    report, errors = audit.communicate(timeout=60)
    assert (audit.returncode, report) == (-number, "")
    assert number == signal.SIGKILL or "interrupted; the result is incomplete" in errors


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_gate_leaves_its_lock_and_report(samebits, jobs, scenario, tmp_path, number):
    samebits("gate", "--update", scenario(STEPS, "a.lua"), *ONE_RUN, "--output", "report", status=0)
    targets = scenario(ENDLESS, "a.lua"), scenario(ENDLESS, "b.lua")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    gate = start_hanging(jobs, "gate", "--update", "--jobs", 2, *targets, *ONE_RUN, "--output", "report")
    gate.send_signal(number)
    gate.communicate(timeout=60)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("victim", ["run", "supervisor"])
def test_a_killed_child_is_incomplete(jobs, scenario, victim):
    audit = start_hanging(jobs, "audit", scenario(ENDLESS), *ONE_RUN)
    (run,) = runs_of(jobs)
    os.kill(run if victim == "run" else parent_of(run), signal.SIGKILL)
    report = audit.communicate(timeout=60)[0]
    assert audit.returncode == 3
    assert "killed by signal 9" in report
    assert "last output of run 0:\n      started" in report


def test_a_killed_runs_trace_yields_its_prefix(samebits, jobs, scenario):
    run = start_hanging(jobs, "run", scenario(ENDLESS), "--trace", "kept", "--format", "json")
    run.kill()
    run.communicate(timeout=60)
    shown = samebits("show", "kept", "--event", "metric", "--format", "json", status=3).stdout
    assert [json.loads(line)["values"] for line in shown.splitlines()] == [[0], [1], [2]]
    assert samebits.audit("kept", status=3)["verdict"] == "incomplete"


def test_the_next_audit_clears_what_a_cancelled_job_left(samebits, jobs, scenario):
    audit = start_hanging(jobs, "audit", scenario(ENDLESS), *ONE_RUN)
    (folder,) = jobs.temporary.iterdir()
    other = scenario(STEPS, "other.lua")
    samebits("audit", other, *ONE_RUN, env=jobs.env, status=0)
    assert folder.exists()  # it is in use

    everyone = jobs.processes()
    jobs.signal(everyone, signal.SIGSTOP)
    jobs.signal(everyone, signal.SIGKILL)
    audit.communicate(timeout=60)
    assert folder.exists()
    assert wait_until(lambda: samebits("run", other, env=jobs.env, status=0) and not folder.exists())


def test_a_programs_read_only_output_is_removed(samebits, jobs, scenario):
    path = scenario(
        "import os\nos.chdir(os.environ['SAMEBITS_RUN_DIR'])\nos.makedirs('a/b')\nos.chmod('a', 0o500)", "a.py"
    )
    samebits("run", path, env=jobs.env, under=WITHOUT_PRIVILEGE, status=0)


def test_a_program_that_hangs_is_incomplete(samebits, jobs, scenario):
    report = samebits.audit(scenario(STUBBORN, "a.py"), "--timeout", 0.3, env=jobs.env, status=3)
    assert (report["verdict"], [run["outcome"] for run in report["runs"]]) == ("incomplete", ["timed-out"])


@pytest.mark.parametrize("size", [0, 100, 20000])
@pytest.mark.parametrize(("source", "name"), [(STEPS, "a.lua"), (DRAWING, "a.py")], ids=["scenario", "program"])
def test_a_trace_that_cannot_grow_is_incomplete(samebits, jobs, scenario, source, name, size):
    arguments = ("audit", scenario(source, name), "--param", "steps=200", *ONE_RUN)
    result = samebits(*arguments, env=jobs.env, under=files_up_to(size), status=3)
    assert "File too large" in result.stdout + result.stderr


def test_a_full_disk_is_incomplete(samebits, jobs, scenario):
    mount = 'mount -t tmpfs -o size=32k none "$TMPDIR" && "$@"; status=$?; ls "$TMPDIR" >left; exit $status'
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "-"]
    if samebits("--version", env=jobs.env, under=on_small_disk).returncode != 0:
        pytest.skip("this system lets the tests mount no file system of their own")
    result = samebits("audit", scenario(STEPS), "--param", "steps=200", env=jobs.env, under=on_small_disk, status=3)
    assert "No space left on device" in result.stdout
    assert (samebits.folder / "left").read_text() == ""


def test_a_checkpoint_that_cannot_be_written_keeps_the_last(samebits, jobs, scenario, tmp_path):
    arguments = ("run", scenario(SAVING), "--checkpoints", "kept")
    samebits(*arguments, status=0)
    before = (tmp_path / "kept" / "state.sbckpt").read_bytes()
    result = samebits(*arguments, "--param", "size=9999", env=jobs.env, under=files_up_to(4096), status=3)
    assert "state.sbckpt: cannot write it: File too large" in result.stderr
    assert [path.read_bytes() for path in (tmp_path / "kept").iterdir()] == [before]


def test_a_lock_or_report_that_cannot_be_written_stays_whole(samebits, jobs, scenario, tmp_path):
    targets = [scenario("sb.metric('x', 1)", f"{name}.lua") for name in "abcdef"]
    samebits("gate", "--update", *targets, *ONE_RUN, "--output", "report", status=0)
    scenario("sb.metric('x', 2)", "a.lua")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name, command in ("samebits.lock", ["gate", "--update"]), ("report", ["audit", "--format", "html"]):
        arguments = (*command, targets[0], *ONE_RUN, "--output", "report")
        result = samebits(*arguments, env=jobs.env, under=files_up_to(2000), status=2)
        assert f"{name}: cannot write it: File too large" in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "arguments",
    [
        "audit --vary none --output closed/report",
        "gate --vary none --update --lock closed/samebits.lock",
        "run --trace closed",
        "run --trace closed/below",
        "run --checkpoints closed",
    ],
)
def test_a_read_only_folder_is_named(samebits, jobs, scenario, tmp_path, arguments):
    (tmp_path / "closed").mkdir(0o555)
    result = samebits(*arguments.split(), scenario(SAVING), env=jobs.env, under=WITHOUT_PRIVILEGE, status=2)
    assert "closed" in result.stderr
    assert "Permission denied" in result.stderr


def test_a_read_only_temporary_folder_is_incomplete(samebits, jobs, scenario):
    jobs.temporary.chmod(0o555)
    report = samebits("audit", scenario(STEPS), env=jobs.env, under=WITHOUT_PRIVILEGE, status=3).stdout
    assert "TMPDIR chooses another" in report


def test_a_lock_that_is_a_device_is_refused(samebits, scenario, tmp_path):
    (tmp_path / "samebits.lock").symlink_to("/dev/zero")
    assert "it is a device" in samebits("gate", scenario(STEPS), status=2).stderr


@pytest.fixture(scope="session")
def faulty_driver(tmp_path_factory):
    """Gives an `env` whose only driver has the planted fault."""
    folder = tmp_path_factory.mktemp("faulty-driver")
    source = Path(__file__).parent / "fixtures" / "faulty_driver.cpp"
    subprocess.run(["c++", "-shared", "-fPIC", "-o", folder / "driver.so", source], check=True)
    (folder / "faulty.icd").write_text(f"{folder / 'driver.so'}\n")
    return lambda fault: {"OCL_ICD_VENDORS": str(folder), "FAULT": fault}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("listing:crash", "killed by signal 9"),
        ("listing:exit", "exited with status 0"),
        ("opening:crash", "killed by signal 9"),
        ("opening:exit", "exited with status 0"),
        ("opening:error", "CL_OUT_OF_RESOURCES"),
    ],
)
def test_a_driver_that_fails_is_incomplete(samebits, jobs, scenario, faulty_driver, fault, cause):
    env = {**jobs.env, **faulty_driver(fault)}
    report = samebits.audit(scenario(STEPS), "--vary", "device", env=env, status=3)
    baseline, on_device = report["runs"]
    assert (report["verdict"], baseline["outcome"]) == ("incomplete", "completed")
    assert cause in on_device["error"]["message"]
    devices = samebits("devices", env=env, status=0 if fault == "opening:error" else 3)
    assert cause in devices.stdout + devices.stderr


def test_a_driver_that_hangs_is_incomplete(samebits, jobs, scenario, faulty_driver):
    env = {**jobs.env, **faulty_driver("opening:hang")}
    run = samebits.run(scenario(STEPS), "--device", "opencl", "--timeout", 0.5, env=env, status=3)
    assert (run["outcome"], run["digest"]) == ("timed-out", None)
    assert "timed out" in samebits("devices", "--timeout", 1, env=env, status=3).stderr


def test_audits_share_a_folder(samebits, jobs, scenario, tmp_path):
    targets = [scenario(STEPS, f"{name}.lua") for name in "abcd"]
    options = (*ONE_RUN, "--format", "json", "--output", "report.json")
    for gate in [jobs.start("gate", "--update", target, *options) for target in targets]:
        errors = gate.communicate(timeout=600)[1]
        assert gate.returncode == 0, errors
    assert json.loads((tmp_path / "report.json").read_text())["targets"][0]["verdict"] == "clean"
    assert sorted(tmp_path.iterdir()) == [*targets, tmp_path / "report.json", tmp_path / "samebits.lock"]
    samebits("gate", *targets, *ONE_RUN, status=0)
