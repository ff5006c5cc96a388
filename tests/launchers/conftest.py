"""Tests under the launchers that are slow to install or to start. `scripts/test --launchers` runs them."""

import re
import shutil
from pathlib import Path

import pytest
from tests.e2e.conftest import samebits  # noqa: F401
from tests.frameworks.verdicts import assert_clean, assert_located

PROGRAMS = Path(__file__).parent / "programs"
FAULT = re.compile(r"# fault ([a-z-]+): ")


@pytest.fixture(scope="session", autouse=True)
def _loopback_only():
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    if routes:
        pytest.exit("these tests start servers: run them under scripts/loopback-only", returncode=2)


@pytest.fixture(autouse=True)
def _quiet_launchers(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")


class Program:
    """A file of programs/ as train.py, with or without the fault that its comment `# fault RULE: CODE` plants."""

    def __init__(self, folder, planted):
        self._folder, self._planted = folder, planted
        self._source = ""

    def copy(self, name):
        self._source = (PROGRAMS / name).read_text()
        (self._folder / "train.py").write_text(FAULT.sub("", self._source) if self._planted else self._source)
        shutil.copy(PROGRAMS / "noisy_descent.py", self._folder)

    def check(self, report):
        """The correct program is clean, and the planted fault is found at its line or at one marked `# here`."""
        if not self._planted:
            assert_clean(report)
            return
        numbered = enumerate(self._source.splitlines(), 1)
        lines = [number for number, line in numbered if FAULT.search(line) or line.endswith("# here")]
        assert_located(report, FAULT.findall(self._source), lines, most=1)
        assert not report["incomplete"], report["not_checked"]


@pytest.fixture(params=["correct", "planted"])
def program(request, tmp_path):
    return Program(tmp_path, request.param == "planted")
