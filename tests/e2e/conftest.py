"""Fixtures for tests that drive the built command, which $SAMEBITS names (default: build/samebits)."""

import json
import os
import subprocess
import textwrap
from pathlib import Path

import pytest
from jobs import Jobs

ROOT = Path(__file__).resolve().parents[2]


def _reject_constant(name):
    raise ValueError(f"{name} is not valid JSON")


class Samebits:
    """Runs the command in a test's own folder.

    `env` adds to the environment, `status` is the expected exit status, and `under` is a command that starts it.
    """

    def __init__(self, folder):
        self.binary = Path(os.environ.get("SAMEBITS", ROOT / "build" / "samebits")).resolve()
        self.folder = folder

    def __call__(self, *arguments, status=None, env=None, under=(), timeout=600):
        result = subprocess.run(
            [*under, self.binary, *map(str, arguments)],
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            check=False,
        )
        if status is not None:
            assert result.returncode == status, f"exit status {result.returncode}\n{result.stdout}\n{result.stderr}"
        return result

    def json(self, command, *arguments, **options):
        """The whole JSON report of a command."""
        result = self(command, "--format", "json", *arguments, **options)
        assert result.stdout, f"no report; exit status {result.returncode}\n{result.stderr}"
        return json.loads(result.stdout, parse_constant=_reject_constant)

    def run(self, *arguments, status=0, **options):
        """The report of `run`: its `digest` and `metrics`."""
        return self.json("run", *arguments, status=status, **options)

    def metrics(self, *arguments, **options):
        """The metrics of `run`, as {name: [the flat values of each record]}."""
        by_name = {}
        for metric in self.run(*arguments, **options)["metrics"]:
            by_name.setdefault(metric["name"], []).append(metric["values"])
        return by_name

    def audit(self, *arguments, **options):
        """The report of `audit` on its one target: `verdict`, `runs`, `findings` and `not_checked`."""
        (target,) = self.json("audit", *arguments, **options)["targets"]
        return target


@pytest.fixture
def samebits(tmp_path):
    return Samebits(tmp_path)


@pytest.fixture
def jobs(samebits, tmp_path_factory):
    """When the test is over, none of their processes and temporary files may remain."""
    started = Jobs(samebits, tmp_path_factory.mktemp("temporary"))
    yield started
    started.check_nothing_is_left()


@pytest.fixture
def root():
    """The checkout."""
    return ROOT


@pytest.fixture
def scenario(tmp_path):
    """Writes a script into the test's folder and gives its path. Line 1 is its first line that is not blank."""

    def write(source, name="scenario.lua"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture(scope="session")
def no_opencl(tmp_path_factory):
    """An `env` in which no OpenCL driver is installed."""
    return {"OCL_ICD_VENDORS": str(tmp_path_factory.mktemp("no-vendors"))}


@pytest.fixture(scope="session")
def oclgrind(tmp_path_factory):
    """An `env` in which Oclgrind is the only OpenCL platform."""
    patterns = ("lib/oclgrind", "lib/*/oclgrind", "lib", "lib/*-linux-*")
    libraries = [path for pattern in patterns for path in Path("/usr").glob(f"{pattern}/liboclgrind-rt-icd.so")]
    if not libraries:
        pytest.skip("Oclgrind is not installed; scripts/test installs it")
    vendors = tmp_path_factory.mktemp("oclgrind-vendors")
    (vendors / "oclgrind.icd").write_text(f"{libraries[0]}\n")
    return {"OCL_ICD_VENDORS": str(vendors)}
