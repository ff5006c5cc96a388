"""Tests on the real frameworks. scripts/test-frameworks puts their environment on PATH."""

import re
import shutil
from pathlib import Path

import pytest
from tests.e2e.conftest import root, samebits, scenario  # noqa: F401

PROGRAMS = Path(__file__).parent / "programs"
TORCHRUN = ["torchrun", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
FAULT = re.compile(r"# fault ([a-z-]+): ")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="every program with every factor, not the quick selection")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture
def factors(request):
    """The options that keep a quick audit to the factors given."""
    return lambda quick: [] if request.config.getoption("--all") or quick is None else [f"--vary={quick}"]


@pytest.fixture
def program(tmp_path):
    """Copies a file of programs/ to train.py. A comment `# fault RULE: CODE` in it is a fault that can be planted.

    Gives the rule and the lines at which it may be reported: the fault's own, and those that end in `# here`.
    """

    def copy(name, planted=False):
        source = (PROGRAMS / name).read_text()
        shutil.copy(PROGRAMS / "toy.py", tmp_path)
        (tmp_path / "train.py").write_text(FAULT.sub("", source) if planted else source)
        lines = [n for n, line in enumerate(source.splitlines(), 1) if FAULT.search(line) or line.endswith("# here")]
        return FAULT.findall(source), lines

    return copy
