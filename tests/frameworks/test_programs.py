"""Programs on real libraries, and variants of the corpus: clean as they are, one finding for a planted fault."""

import pytest
from tests.frameworks.conftest import FAULT, PROGRAMS, TORCHRUN
from tests.frameworks.verdicts import assert_clean, assert_located

# The quick selection, with the factors that bear on each. Programs on NumPy alone start fast, and are all in it.
QUICK = {
    "hf_trainer": "none",
    "lightning_module": "none",
    "sklearn_folds_in_workers": "none",
    "sklearn_no_random_state": "rerun",
    "torch_classes_from_set": "hash-seed",
    "torch_cycle_keeps_an_epoch": "none",
    "torch_deliberate_repeats": "none",
    "torch_distances_from_norms": "none",
    "torch_jobs_make_their_data_again": "none",
    "torch_sweep": "none",
}
# These need their workers to finish in another order, which a busy machine does not promise.
RACES = {"numpy_results_from_a_queue", "numpy_results_from_callbacks"}
# Their fault shows only when a run finds the files of the run before.
IN_PLACE = {"numpy_reads_its_own_cache"}
# The factors that can show each rule's faults. The others are proved from one run.
FACTORS = {
    "mode-divergence": "mode",
    "nondeterministic-reduction": "rerun,threads",
    "uninitialized-read": "memory-fill",
    "unseeded-rng": "rerun",
    "unstable-input": "rerun,hash-seed,listing-order",
}


def cases(paths):
    for path in paths:
        quick = path.stem in QUICK or (path.stem.startswith(("numpy", "stdlib")) and path.stem not in RACES)
        yield pytest.param(path, id=path.stem, marks=() if quick else pytest.mark.slow)


def arguments(path, factors):
    rule = next(iter(FAULT.findall(path.read_text())), None)
    quick = QUICK.get(path.stem) or FACTORS.get(rule, "none")
    in_place = ["--in-place"] if path.stem in IN_PLACE else []
    return [*factors(quick), *in_place, *(["--", *TORCHRUN] if path.stem.startswith("ranks") else []), "train.py"]


def skip_if_unsupported(path):
    if "torch.jit.trace" in path.read_text() and not hasattr(pytest.importorskip("torch").jit, "trace"):
        pytest.skip("this release of PyTorch has no TorchScript")


PATHS = sorted(PROGRAMS.glob("*/*.py"))


@pytest.mark.parametrize("path", list(cases(PATHS)))
def test_correct_program_passes(samebits, factors, program, path):
    skip_if_unsupported(path)
    program(path)
    assert_clean(samebits.audit(*arguments(path, factors)))


@pytest.mark.parametrize("path", list(cases(path for path in PATHS if FAULT.search(path.read_text()))))
def test_planted_fault_is_located(samebits, factors, program, path):
    skip_if_unsupported(path)
    rules, lines = program(path, planted=True)
    assert_located(samebits.audit(*arguments(path, factors)), rules, lines, most=1)
