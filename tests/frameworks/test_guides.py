"""Runs the commands of the README and the guides on examples/, and compares the output with what they quote."""

import shutil

import pytest
from transcript import check_transcript

pytestmark = pytest.mark.slow


def test_the_lines_in_the_readme_are_real(samebits, tmp_path, root):
    shutil.copytree(root / "examples", tmp_path / "examples")
    check_transcript(root / "README.md", samebits)
