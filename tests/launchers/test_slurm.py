"""A real Slurm cluster of one node, with its configuration, its state and its key in a temporary folder."""

import contextlib
import os
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from tests.launchers.conftest import Program

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=localhost Default=YES
"""


@contextlib.contextmanager
def daemon(log, *command):
    process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def wait_until(ready, log):
    deadline = time.monotonic() + 120
    while not ready():
        assert time.monotonic() < deadline, Path(log.name).read_text()
        time.sleep(0.2)


def node_is_idle():
    return subprocess.run(["sinfo", "-ho", "%T"], capture_output=True, text=True, check=False).stdout == "idle\n"


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    if Path("/proc/self/setgroups").read_text().strip() == "deny":
        pytest.skip("Slurm sets the groups of each task, which takes root")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        log = stack.enter_context((folder / "log").open("w"))
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
        (folder / "munge.key").write_bytes(os.urandom(64))
        (folder / "munge.key").chmod(0o600)
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", str(folder / "slurm.conf"))

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        stack.enter_context(daemon(log, "munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files))
        wait_until((folder / "munge.socket").exists, log)
        stack.enter_context(daemon(log, "slurmctld", "-D"))
        stack.enter_context(daemon(log, "slurmd", "-D"))
        wait_until(node_is_idle, log)
        yield


def test_an_audit_of_srun(samebits, program):
    program.copy("slurm_tasks.py")
    report = samebits.audit("--vary=rerun", "--", "srun", "--ntasks=3", "python", "train.py")
    program.check(report)
    assert report["coverage"]["processes"] == 3


def test_each_task_records_itself(samebits, program):
    program.copy("slurm_tasks.py")
    samebits("run", "--trace", "traces", "train.py", under=["srun", "--ntasks=2"], status=0)
    program.check(samebits.audit("traces"))


def test_a_lock_from_outside_passes_inside(samebits, tmp_path):
    Program(tmp_path, planted=False).copy("slurm_tasks.py")
    gate = ["gate", "--vary=none", "train.py"]
    samebits(*gate, "--update", status=0)
    samebits(*gate, under=["srun", "--ntasks=1"], status=0)
    batch = ["sbatch", "--wait", "--ntasks=2", "--output=job.log", "--wrap", shlex.join([str(samebits.binary), *gate])]
    assert subprocess.run(batch, cwd=tmp_path, check=False).returncode == 0, (tmp_path / "job.log").read_text()
