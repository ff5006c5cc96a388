"""A pytest plugin: the marker `samebits` audits a test, and the fixture `samebits_audit` a script or a command."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import pytest

Argument = str | os.PathLike[str]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("samebits")
    group.addoption("--samebits", action="store_true", help="Audit every selected test, marked or not.")
    group.addoption("--samebits-command", metavar="PATH", help="Default: $SAMEBITS, or the one installed.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "samebits(*options): once the test passes, audit it with these options.")


def _installed_command() -> str:
    """The one that came with this plugin, whose folder need not be on PATH."""
    files = [file for package in metadata.distributions(name="samebits") for file in package.files or []]
    return next((os.path.normpath(str(file.locate())) for file in files if file.match("bin/samebits")), "samebits")


def _command(config: pytest.Config) -> str:
    name = config.getoption("samebits_command") or os.environ.get("SAMEBITS") or _installed_command()
    found = shutil.which(config.invocation_params.dir / name if os.sep in name else name)
    if not found:
        pytest.fail(f"{name} was not found; name it with --samebits-command PATH or $SAMEBITS", pytrace=False)
    return os.fspath(found)


def _audit(config: pytest.Config, arguments: list[Argument], folder: Path | None = None) -> dict[str, Any]:
    command = _command(config)

    def run(*line: Argument) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [command, *line], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )

    python = [] if any(str(word).split("=")[0] == "--python" for word in arguments) else ["--python", sys.executable]
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "report.json")
        audit = run("audit", "--no-config", "--format", "json", "--output", file, *python, *arguments)
        if audit.returncode != 0:
            text = run("merge", file).stdout if file.exists() else ""
            pytest.fail(f"samebits audit exited with {audit.returncode}\n{text or audit.stderr}", pytrace=False)
        report: dict[str, Any] = json.loads(file.read_bytes())
    return report


@pytest.fixture
def samebits_audit(pytestconfig: pytest.Config) -> Callable[..., dict[str, Any]]:
    """Takes the arguments of `samebits audit`. Fails the test unless the audit passes, and gives its JSON report."""
    return lambda *arguments: _audit(pytestconfig, list(arguments))


def _line_that_runs(item: pytest.Item) -> list[Argument]:
    config = item.config
    # Uncaptured, since what a test prints may be its only result.
    line: list[Argument] = [sys.executable, "-m", "pytest", "-q", "--capture=no", "--rootdir", config.rootpath]
    line += [f"-p{name}" for name in config.option.plugins]
    if config.inipath:
        line += ["-c", config.inipath]
    if config.pluginmanager.hasplugin("xdist"):
        line.append("-n0")
    return [*line, "::".join([str(item.path), *item.nodeid.split("::")[1:]])]


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    marker = item.get_closest_marker("samebits")
    being_recorded = "SAMEBITS_TRACE_DIR" in os.environ
    if (marker or item.config.getoption("samebits")) and not being_recorded:
        options = [str(option) for option in marker.args] if marker else []
        _audit(item.config, [*options, "--", *_line_that_runs(item)], item.config.invocation_params.dir)
