"""What must hold of an installed samebits, however it was installed."""

import json
import os
import subprocess
import sys

SCRIPT = """\
import os
import random

import samebits

samebits.metric("noise", random.Random().random())
print(samebits.__file__, os.environ.get("SAMEBITS_LIBRARY"), sep="\\n")
"""


def call(*line, status=0, env=None, **options):
    """Gives what the line prints. It sees none of the variables that could lead back to a checkout."""
    environment = {name: value for name, value in os.environ.items() if name not in ("SAMEBITS", "PYTHONPATH")}
    line = [str(word) for word in line]
    result = subprocess.run(line, env=environment | (env or {}), capture_output=True, encoding="utf-8", **options)
    assert result.returncode == status, f"{line} exited with {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def findings(prefix, *arguments, status=1, **options):
    """The rule and the line of each finding of an audit."""
    report = call(prefix / "bin/samebits", "audit", "--format", "json", *arguments, status=status, **options)
    (target,) = json.loads(report)["targets"]
    return [(finding["rule"], finding["location"]["line"]) for finding in target["findings"]]


def check_scenarios(prefix, folder):
    examples = prefix / "share/samebits/scenarios/examples"
    assert findings(prefix, "--vary", "mode", examples / "shared_key.lua", cwd=folder) == [("seed-reuse", 8)]
    assert findings(prefix, "--vary", "mode", examples / "shared_key_fixed.lua", status=0, cwd=folder) == []


def check_python_script(prefix, folder):
    (folder / "train.py").write_text(SCRIPT)
    python = ("--python", sys.executable)
    assert findings(prefix, *python, "--vary", "rerun", "train.py", cwd=folder) == [("unseeded-rng", 6)]
    package, library = call(prefix / "bin/samebits", "run", *python, "train.py", cwd=folder).splitlines()[:2]
    assert package == str(prefix / "lib/samebits/python/samebits/__init__.py")
    assert library == str(prefix / "lib/samebits/libsamebits_recorder.so")
    assert (prefix / "lib/samebits/libsamebits_shortcut.so").exists()
