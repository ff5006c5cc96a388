"""Lightning, Accelerate, Poetry and Ray, and a Python without the GIL."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest


def test_lightning_on_four_processes(samebits, program):
    program.copy("lightning_ddp.py")
    report = samebits.audit("--vary=rerun", "train.py")
    program.check(report)
    assert report["coverage"]["processes"] == 4
    assert report["runs"][0]["digest"] == report["runs"][1]["digest"]


def test_accelerate_launch(samebits, program):
    program.copy("accelerate_ranks.py")
    # This is the option that starts several ranks without MPI. The program itself asks for the CPU.
    launch = ["accelerate", "launch", "--multi_gpu", "--num_processes=2", "--main_process_ip=127.0.0.1"]
    program.check(samebits.audit("--vary=none", "--", *launch, "train.py"))


def test_poetry_run(samebits, program, tmp_path):
    program.copy("local_ranks.py")
    (tmp_path / "pyproject.toml").write_text("[tool.poetry]\npackage-mode = false\n")
    env = {"VIRTUAL_ENV": str(Path(shutil.which("poetry")).parents[1]), "POETRY_KEYRING_ENABLED": "false"}
    program.check(samebits.audit("--vary=rerun", "--", "poetry", "run", "python", "train.py", env=env))


def test_ray_actors(samebits, program):
    program.copy("ray_actors.py")
    # Even without usage statistics Ray asks the metadata services which cloud this is, unless this file tells it.
    (Path.home() / "ray_bootstrap_config.yaml").write_text(json.dumps({"provider": {"type": "local"}}))
    python = Path(shutil.which("ray")).with_name("python")
    with tempfile.TemporaryDirectory() as short_path:  # for its sockets
        env = {
            "RAY_TMPDIR": short_path,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # takes loopback for the node's address, on Linux too
        }
        program.check(samebits.audit("--vary=rerun", "--python", python, "train.py", env=env))


@pytest.mark.parametrize("as_child", [False, True])
def test_free_threaded_python_is_incomplete(samebits, tmp_path, as_child):
    free_threaded = shutil.which("python3.14t") or shutil.which("python3.13t")
    if not free_threaded:
        pytest.skip("no python3.14t or python3.13t is on PATH, and micromamba was not there to install one")
    (tmp_path / "train.py").write_text("import random\nprint(random.random())\n")
    parent = ["python", "-c", "import subprocess, sys; print(0.5); subprocess.run(sys.argv[1:])"] * as_child
    report = samebits.audit("--vary=none", "--", *parent, free_threaded, "train.py", status=3)
    assert "free-threaded" in report["not_checked"][0]["why"]
