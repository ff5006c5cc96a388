"""Fixtures for the tests that build from a copy of the sources. Where ccache is installed, their builds share it."""

import shutil
from pathlib import Path

import pytest
from tests.installation import call

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def copy_sources():
    """Makes a folder a repository that holds the working tree, committed or not."""

    def copy(folder):
        for name in call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
            if (ROOT / name).is_file():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, folder / name)
        call("git", "init", cwd=folder)
        call("git", "add", ".", cwd=folder)
        call("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", ".", cwd=folder)
        return folder

    return copy
