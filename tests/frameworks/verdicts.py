"""What the tests ask of an audit's report."""

import json
from pathlib import Path

MOST_FINDINGS = 3


def alarms(report):
    return [finding for finding in report["findings"] if finding["severity"] != "note"]


def assert_observed(report):
    text = json.dumps(report["not_checked"])
    assert not any(gap in text for gap in ("recorder failed", "recording changed", "them being made")), text


def assert_clean(report):
    assert report["verdict"] == "clean" and not alarms(report), json.dumps(report, indent=1)
    assert_observed(report)


def assert_located(report, rules, lines, most=MOST_FINDINGS):
    """The line is the finding's own, or one of its first two related ones."""
    found = {
        place["line"]
        for finding in alarms(report)
        if finding["rule"] in rules
        for place in [finding["location"], *finding["related"][:2]]
        if place and Path(place["file"]).name == "train.py"
    }
    assert found & set(lines) and len(alarms(report)) <= most, json.dumps(report, indent=1)
    assert_observed(report)
