"""Runs the commands of the README and the guides on examples/, and compares the output with what they quote."""

import re
import shutil

import pytest
from transcript import check_transcript

TWO_THREADS = {"OMP_NUM_THREADS": "2"}  # as on the machine whose output the guides quote


def test_the_lines_in_the_readme_are_real(samebits, tmp_path, root):
    shutil.copytree(root / "examples", tmp_path / "examples")
    check_transcript(root / "README.md", samebits)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "example"), [("why-runs-differ.md", "reviews.py"), ("what-a-change-did.md", "attention.py")]
)
def test_a_guide_quotes_real_output(samebits, tmp_path, root, page, example):
    shutil.copy(root / "examples" / example, tmp_path)
    check_transcript(root / "docs" / page, samebits, TWO_THREADS)


@pytest.mark.slow
def test_the_reproducible_digest_is_the_one_that_the_guide_promises(samebits, tmp_path, root):
    shutil.copy(root / "examples/attention.py", tmp_path)
    page = root / "docs/same-bits.md"
    printed = check_transcript(page, samebits, TWO_THREADS)
    digest = re.compile(r"^digest \w+$", re.MULTILINE)
    assert digest.findall(printed) == digest.findall(page.read_text()) != []
