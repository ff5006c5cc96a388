"""Programs on real libraries, and variants of the corpus: clean as they are, one finding for a planted fault."""

import pytest
from tests.frameworks.conftest import FAULT, PROGRAMS
from tests.frameworks.verdicts import assert_clean, assert_located

# The quick selection, with the factors that bear on each. Programs without PyTorch are fast, and always run in full.
QUICK = {
    "hf_trainer": "none",
    "lightning_module": "none",
    "resnet": "none",
    "torch_classes_from_set": "hash-seed",
    "torch_deliberate_broadcasts": "none",
    "torch_deliberate_repeats": "none",
    "torch_sweep": "none",
}


def cases(paths):
    for path in paths:
        quick = path.stem in QUICK or path.stem.startswith(("numpy", "stdlib"))
        yield pytest.param(path, id=path.stem, marks=() if quick else pytest.mark.slow)


def skip_if_unsupported(path):
    if "torch.jit.trace" in path.read_text() and not hasattr(pytest.importorskip("torch").jit, "trace"):
        pytest.skip("this release of PyTorch has no TorchScript")


PATHS = sorted(PROGRAMS.glob("*/*.py"))


@pytest.mark.parametrize("path", list(cases(PATHS)))
def test_correct_program_passes(samebits, factors, program, path):
    skip_if_unsupported(path)
    program(path)
    assert_clean(samebits.audit(*factors(QUICK.get(path.stem)), "train.py"))


@pytest.mark.parametrize("path", list(cases(path for path in PATHS if FAULT.search(path.read_text()))))
def test_planted_fault_is_located(samebits, factors, program, path):
    skip_if_unsupported(path)
    rules, lines = program(path, planted=True)
    assert_located(samebits.audit(*factors(QUICK.get(path.stem)), "train.py"), rules, lines, most=1)
