"""--max-batches lets a few steps reach a second epoch."""

from tests.frameworks.verdicts import assert_clean, assert_located

SHORT = ["--vary=none", "--max-steps=12"]


def test_a_fault_in_the_second_epoch_is_named_as_unreached_and_then_found(samebits, program):
    rules, lines = program("epochs.py", planted=True)
    report = samebits.audit(*SHORT, "train.py", status=0)
    assert report["coverage"]["epochs"] == 1
    assert report["not_checked"][-1]["what"] == "a second epoch, an evaluation or a checkpoint"

    assert_located(samebits.audit(*SHORT, "--max-batches=4", "train.py", status=1), rules, lines, most=1)


def test_short_epochs_raise_no_alarm_and_reach_everything(samebits, program):
    program("epochs.py")
    report = samebits.audit(*SHORT, "--max-batches=4", "train.py", status=0)
    assert_clean(report)
    assert report["coverage"]["epochs"] == 3
    assert not any("--max-steps" in gap["why"] for gap in report["not_checked"])
