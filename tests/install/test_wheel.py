"""The wheel of scripts/wheel, or the one that $SAMEBITS_WHEEL names, as a new user meets it.

The bare systems have no compiler, no network and no way to the checkout. With -s the tests print their seconds.
"""

import functools
import http.server
import json
import os
import shutil
import sys
import threading
import time
from pathlib import Path

import pytest
from systems import bootstrap_debian, call_inside, needs_root
from tests.installation import SCRIPT, call

ROOT = Path(__file__).resolve().parents[2]
TORCH_PYTHON = Path(os.environ.get("SAMEBITS_VENVS", ROOT / ".venv-frameworks"), "pinned/bin/python")

READS_CSV = 'sb.metric("x", sb.sum((sb.data.csv("%s", { column = "größe" }))))'

TRAINS_REPRODUCIBLY = """\
import samebits
import torch

samebits.reproducible()
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.GELU(), torch.nn.Linear(256, 1))
optimizer = torch.optim.Adam(model.parameters())
for _ in range(5):
    optimizer.zero_grad()
    loss = model(torch.randn(512, 64)).square().mean()
    loss.backward()
    optimizer.step()
    print(loss.item().hex())
"""


@pytest.fixture(scope="module")
def wheel():
    return Path(os.environ.get("SAMEBITS_WHEEL") or call(ROOT / "scripts/wheel").strip()).resolve()


@pytest.fixture(scope="module")
def prefix(wheel, tmp_path_factory):
    """An environment on this machine with the wheel in it."""
    folder = tmp_path_factory.mktemp("prefix")
    call(sys.executable, "-m", "venv", folder)
    call(folder / "bin/pip", "install", "--no-index", wheel)
    return folder


def debian_12(folder):
    bootstrap_debian(folder, "python3-venv")


def glibc_2_28(folder):
    """conda-forge's copy of that C library, without its encodings, with a Python and a shell. It has no libstdc++."""
    create = ["micromamba", "create", "--yes", "--no-rc", "--channel", "conda-forge", "--prefix"]
    call(*create, folder.with_name("sysroot"), "sysroot_linux-64=2.28", "libgcc")
    call(*create, folder / "usr", "--relocate-prefix", "/usr", "python=3.10", "pip", "bash", "coreutils")
    for name in ("dev", "lib64", "proc", "sys", "tmp"):
        (folder / name).mkdir()
    (folder / "bin").symlink_to("usr/bin")
    for library in folder.with_name("sysroot").glob("*/sysroot/lib64/*.so*"):
        shutil.copy(library, folder / "lib64", follow_symlinks=False)
    shutil.copy(folder.with_name("sysroot") / "lib/libgcc_s.so.1", folder / "lib64")
    assert call_inside(folder, "python3", "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))") == "glibc 2.28\n"


@pytest.fixture(scope="module", params=[debian_12, glibc_2_28])
def system(request, wheel, prefix, tmp_path_factory):
    """Runs a line in /project of a bare system, which has the wheel in /wheels and the installers in /opt."""
    folder = tmp_path_factory.mktemp(request.param.__name__) / "root"
    request.param(folder)
    for_any_python = ["--python-version=3.10", "--only-binary=:all:"]
    call(prefix / "bin/pip", "install", *for_any_python, "--target", folder / "opt", "uv", "pipx", "tomli")
    call(prefix / "bin/pip", "download", *for_any_python, "--dest", folder / "wheels", "pip")  # pipx installs its own
    shutil.copy(wheel, folder / "wheels")
    shutil.copytree(ROOT / "scenarios", folder / "project/scenarios")
    shutil.copy(ROOT / "samebits.lock", folder / "project")
    (folder / "project/train.py").write_text(SCRIPT)
    variables = ["HOME=/root", "PATH=/root/.local/bin:/usr/bin", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels"]

    def run(line, status=0):
        start = time.monotonic()
        shell = ["env", "-i", *variables, "bash", "-ec", f"cd /project; {line}"]
        output = call_inside(folder, *shell, status=status, network=False)
        print(f"\n{time.monotonic() - start:5.1f} s  {request.param.__name__}$ {line}", end="")
        return output

    run.project = folder / "project"
    run("python3 -m venv /venv")
    run("/venv/bin/pip install /wheels/samebits-*.whl")
    yield run
    shutil.rmtree(folder.parent)


@needs_root
@pytest.mark.parametrize(
    ("install", "command"),
    [
        (None, "/venv/bin/samebits"),
        (None, "/opt/bin/uvx --from /wheels/samebits-*.whl samebits"),
        ("PYTHONPATH=/opt python3 -m pipx install /wheels/samebits-*.whl", "samebits"),
    ],
    ids=["pip", "uvx", "pipx"],
)
def test_each_installer_audits_a_script_and_a_scenario(system, install, command):
    if install:
        system(install)
    assert "train.py:6: error: unseeded-rng" in system(f"{command} audit train.py", status=1)
    assert "shared_key.lua:8: error: seed-reuse" in system(f"{command} audit scenarios/examples/shared_key.lua", 1)
    system(f"{command} audit scenarios/examples/shared_key_fixed.lua")


@needs_root
def test_its_bits_are_the_locked_ones(system):
    system("/venv/bin/samebits gate --digests portable --vary none scenarios")


@needs_root
def test_an_audit_leaves_the_users_files_alone(system):
    (system.project / "writes.py").write_text("import os\nos.remove('kept')\nopen('new', 'w').write('1')\n")
    (system.project / "kept").touch()
    system("/venv/bin/samebits audit writes.py")
    assert (system.project / "kept").exists()
    assert not (system.project / "new").exists()


@needs_root
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_it_reads_other_encodings(system, encoding):
    (system.project / f"{encoding}.csv").write_text("größe,€\n1,2\n3,4\n", encoding=encoding)
    (system.project / "reads.lua").write_text(READS_CSV % f"{encoding}.csv", encoding="utf-8")
    (metric,) = json.loads(system("/venv/bin/samebits run --format json reads.lua"))["metrics"]
    assert metric["values"] == [4]


def test_it_opens_what_earlier_releases_stored(prefix):
    stored = ROOT / "tests/e2e/test_stored_formats.py"
    call(sys.executable, "-m", "pytest", stored, env={"SAMEBITS": str(prefix / "bin/samebits")}, cwd=ROOT)


def test_it_uses_the_systems_drivers(prefix, tmp_path):
    """PoCL and rusticl both bring the system's libstdc++ and LLVM into the command."""
    run = [prefix / "bin/samebits", "run", "--format", "json", "--max-steps", "2"]
    scenario = prefix / "share/samebits/scenarios/examples/clean_mlp.lua"
    rusticl = {"OCL_ICD_VENDORS": "/etc/OpenCL/vendors/rusticl.icd", "RUSTICL_ENABLE": "llvmpipe"}
    on_cpu = json.loads(call(*run, scenario))["digest"]
    for env in ({}, rusticl):
        assert json.loads(call(*run, "--device", "opencl", scenario, env=env))["digest"] == on_cpu
    call(*run, "--device", "opencl", "--numerics", "native", scenario)  # its products are CLBlast's


@pytest.mark.skipif(not TORCH_PYTHON.exists(), reason="scripts/test --frameworks has not installed PyTorch")
def test_pytorch(prefix, tmp_path):
    audit = [prefix / "bin/samebits", "audit", "--python", TORCH_PYTHON, "--vary", "none", ROOT / "examples/augment.py"]
    assert "error: repeated-sample" in call(*audit, status=1, cwd=tmp_path)

    (tmp_path / "train.py").write_text(TRAINS_REPRODUCIBLY)
    (packages,) = prefix.glob("lib/python*/site-packages")
    losses = [
        call(TORCH_PYTHON, "train.py", cwd=tmp_path, env={"PYTHONPATH": str(packages), **settings})
        for settings in ({"OMP_NUM_THREADS": "2"}, {"OMP_NUM_THREADS": "1", "ATEN_CPU_CAPABILITY": "default"})
    ]
    assert losses[0] == losses[1]
    assert len(losses[0].split()) == 5


@pytest.fixture
def project(prefix, tmp_path):
    """A repository whose scenario is locked."""
    folder = tmp_path / "project"
    folder.mkdir()
    shutil.copy(ROOT / "scenarios/examples/clean_mlp.lua", folder)
    (folder / "pyproject.toml").write_text('[tool.samebits]\ntargets = ["clean_mlp.lua"]\nvary = ["rerun"]\n')
    call(prefix / "bin/samebits", "gate", "--update", cwd=folder)
    call("git", "init", cwd=folder)
    return folder


def test_the_pre_commit_hook(prefix, project, copy_sources, tmp_path):
    call(prefix / "bin/pip", "install", "pre-commit")
    sources = copy_sources(tmp_path / "samebits")
    revision = call("git", "rev-parse", "HEAD", cwd=sources).strip()
    repository = {"repo": str(sources), "rev": revision, "hooks": [{"id": "samebits-gate"}]}
    (project / ".pre-commit-config.yaml").write_text(json.dumps({"repos": [repository]}))
    env = {"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}", "PRE_COMMIT_HOME": str(tmp_path / "cache")}
    commit = "git add . && git -c user.name=test -c user.email=test@example.invalid commit -m . 2>&1"
    assert "Passed" in call("sh", "-c", f"pre-commit install && {commit}", cwd=project, env=env)

    scenario = project / "clean_mlp.lua"
    scenario.write_text(scenario.read_text().replace("lr = 0.01", "lr = 0.0100001"))
    assert "changed-bits" in call("sh", "-c", commit, status=1, cwd=project, env=env)


@pytest.fixture
def released(wheel, copy_sources, tmp_path):
    """A clone of a repository on a local server, which has the wheel where GitHub puts a release's files."""
    sources = copy_sources(tmp_path / "samebits")
    tag = "v" + wheel.name.split("-")[1]
    call("git", "tag", tag, cwd=sources)
    served = tmp_path / "served/samebits"
    call("git", "clone", "--bare", sources, served)
    call("git", "update-server-info", cwd=served)
    (served / "releases/download" / tag).mkdir(parents=True)
    shutil.copy(wheel, served / "releases/download" / tag)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        call("git", "remote", "add", "origin", f"http://127.0.0.1:{server.server_port}/samebits", cwd=sources)
        yield sources
        server.shutdown()


def test_a_ci_job_takes_the_wheel_of_its_release_and_of_no_other_commit(released, project, tmp_path):
    no_wheel = {"SAMEBITS_WHEEL": ""}
    call(released / "scripts/gate-with-reports", "reports", cwd=project, env=no_wheel)
    assert (project / "reports/samebits.xml").exists()
    assert not (released / "build").exists()

    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    call("git", *identity, "commit", "--allow-empty", "-m", "later", cwd=released)
    assert call(released / "scripts/obtain", tmp_path, env=no_wheel).strip() == str(released / "scripts/run")


def test_a_ci_job_takes_the_wheel_that_it_is_given(wheel, project):
    gate = [ROOT / "scripts/gate-with-reports", "reports"]
    call(*gate, cwd=project, env={"SAMEBITS_WHEEL": str(wheel)})
    for wrong in ("missing.whl", "pyproject.toml"):
        call(*gate, cwd=project, env={"SAMEBITS_WHEEL": wrong}, status=2)
