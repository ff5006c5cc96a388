"""The manuals' examples give what they claim, and docs/rules.md is current."""

import subprocess
import sys

import pytest

# The rules whose examples are scenarios, and the severity that the faulty one must give.
SCENARIO_RULES = {
    "device-divergence": "error",
    "implicit-broadcast": "warning",
    "mode-divergence": "error",
    "nondeterministic-reduction": "warning",
    "placement-conflict": "error",
    "repeated-sample": "error",
    "resume-divergence": "error",
    "seed-reuse": "error",
    "state-corruption": "error",
    "uninitialized-read": "error",
    "unread-predicate": "warning",
    "unstable-branch": "warning",
}


def manuals(samebits):
    return {manual["rule"]: manual for manual in samebits.json("explain")["rules"]}


def test_every_scenario_example_is_tested(samebits):
    in_lua = {rule for rule, manual in manuals(samebits).items() if "sb." in manual["faulty_example"]}
    assert in_lua == set(SCENARIO_RULES)


@pytest.mark.parametrize("rule", SCENARIO_RULES)
def test_examples(samebits, scenario, rule):
    manual = manuals(samebits)[rule]
    # Whether OpenCL's atomics make the sum's warning an error is up to the scheduler.
    factors = ("--vary", "threads") if rule == "nondeterministic-reduction" else ()
    faulty = samebits.audit(*factors, scenario(manual["faulty_example"]))["findings"]
    assert [(f["rule"], f["severity"]) for f in faulty if f["severity"] != "note"] == [(rule, SCENARIO_RULES[rule])]
    samebits("audit", "--fail-on", "warning", scenario(manual["repaired_example"]), status=0)


def test_the_page_is_current(samebits, root):
    command = [sys.executable, root / "scripts" / "rules_page.py", samebits.binary]
    page = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert (root / "docs" / "rules.md").read_text() == page, "run scripts/rules_page.py > docs/rules.md"
