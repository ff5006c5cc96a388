"""Prints the composite action's steps as a reusable workflow, since actionlint checks the steps of workflows only."""

import sys
from pathlib import Path

import yaml

action = yaml.safe_load(Path(sys.argv[1]).read_text())
job = {
    "runs-on": "ubuntu-24.04",
    "outputs": {name: output["value"] for name, output in action["outputs"].items()},
    "steps": action["runs"]["steps"],
}
inputs = {name: {**declared, "type": "string"} for name, declared in action["inputs"].items()}
yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}, sys.stdout)
