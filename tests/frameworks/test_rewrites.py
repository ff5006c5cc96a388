"""A verdict rests on what a program does: renaming, extracting and moving its code changes none."""

import pytest
from tests.frameworks.conftest import FAULT, PROGRAMS
from tests.frameworks.rewrites import REWRITES
from tests.frameworks.test_programs import FACTORS, RACES
from tests.frameworks.verdicts import alarms

QUICK = {"numpy_fixed_validation_noise", "numpy_sweep_over_sizes", "numpy_reseed_with_a_decaying_rate"}
# These need a race to show in every audit, or runs that see each other's files.
LEFT_OUT = RACES | {"numpy_results_as_completed", "stdlib_threads_share_generator", "numpy_reads_its_own_cache"}
PATHS = [
    pytest.param(path, id=path.stem, marks=() if path.stem in QUICK else pytest.mark.slow)
    for path in sorted(PROGRAMS.glob("variants/*.py"))
    if path.stem.startswith(("numpy", "stdlib", "sklearn")) and path.stem not in LEFT_OUT
]


@pytest.mark.parametrize("rewrite", REWRITES)
@pytest.mark.parametrize("path", PATHS)
def test_rewritten_program_keeps_its_verdict(samebits, tmp_path, path, rewrite):
    source = path.read_text()
    faults = FAULT.findall(source)
    for text, expected in [(source, []), *([(FAULT.sub("", source), faults)] if faults else [])]:
        for name, code in rewrite(text).items():
            (tmp_path / name).write_text(code)
        report = samebits.audit(f"--vary={FACTORS.get(next(iter(faults), None), 'none')}", "train.py")
        assert report["verdict"] != "incomplete", report
        assert [finding["rule"] for finding in alarms(report)] == expected, report
