"""Runs the recipes that docs/ci.md offers, each on a project that passes and then on one that has changed."""

import json
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import yaml

SCENARIO = """
sb.scenario { numerics = "reproducible" }
for step in sb.steps(3) do
  sb.metric("loss", sb.tensor(step + %d))
end
"""


@pytest.fixture
def shell(samebits, tmp_path, no_opencl):
    """Runs a line in the test's folder, with the command on PATH."""

    def run(line, status=0, **env):
        path = f"{samebits.binary.parent}{os.pathsep}{os.environ['PATH']}"
        environment = {**os.environ, **no_opencl, "PATH": path, "SAMEBITS": str(samebits.binary), **env}
        result = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", line], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.fixture
def project(scenario):
    """Writes the project's scenario; another number gives other bits."""
    return lambda number: scenario(SCENARIO % number, "scenarios/train.lua")


@pytest.mark.parametrize(
    ("recipe", "configure", "test", "failure"),
    [
        ("meson/meson.build", "meson setup build", "meson test -C build --print-errorlogs", 1),
        ("cmake/CMakeLists.txt", "cmake -B build -G Ninja", "ctest --test-dir build --output-on-failure", 8),
    ],
)
def test_build_system_recipe(shell, project, root, tmp_path, recipe, configure, test, failure):
    shutil.copy(root / "integrations" / recipe, tmp_path)
    project(0)
    shell(f"{configure}; ninja -C build samebits-update; {test}")
    project(1)
    assert "changed-bits" in shell(test, status=failure)


def test_github_action(shell, project, root, tmp_path):
    action = yaml.safe_load((root / "action.yml").read_text())
    (job,) = yaml.safe_load((root / "integrations/github/gate.yml").read_text())["jobs"].values()
    (given,) = [step["with"] for step in job["steps"] if "samebits" in step["uses"]]
    assert given.keys() <= action["inputs"].keys()
    inputs = {name: declared.get("default") for name, declared in action["inputs"].items()}
    inputs |= {**given, "shard": given["shard"].replace("${{ matrix.shard }}", "1"), "command": "samebits"}
    (step,) = action["runs"]["steps"]
    context = {f"inputs.{name}": value for name, value in inputs.items()}
    context |= {"github.action_repository": "", "github.action_ref": ""}  # as for an action in the job's own checkout
    env = {name: context[value.strip("${ }")] for name, value in step["env"].items()}
    env |= {"GITHUB_ACTION_PATH": str(root), "GITHUB_OUTPUT": "output", "GITHUB_STEP_SUMMARY": "summary"}

    project(0)
    shell(step["run"], status=2, **env)
    shell("samebits gate --update scenarios")
    assert "incomplete" not in shell(step["run"], **env)
    project(1)
    assert "changed-bits" in shell(step["run"], status=1, **env)
    assert (tmp_path / "output").read_text().split() == ["status=2", "status=0", "status=1"]
    assert "changed-bits" in (tmp_path / "summary").read_text()
    assert "<svg" in (tmp_path / "samebits-reports/samebits.html").read_text()
    for name in ("samebits.sarif", "samebits.code-scanning.sarif"):
        (run,) = json.loads((tmp_path / "samebits-reports" / name).read_text())["runs"]
        assert [result["ruleId"] for result in run["results"]] == ["changed-bits"]


def test_gitlab_job(shell, project, root, tmp_path):
    job = yaml.safe_load((root / "integrations/gitlab/gate.yml").read_text())["samebits"]
    (tmp_path / "third_party").mkdir()
    (tmp_path / "third_party/samebits").symlink_to(root)
    script = "\n".join(job["script"])
    project(0)
    shell(f"samebits gate --update scenarios; {script}", **job["variables"])
    project(1)
    shell(script, CI_NODE_INDEX="2", CI_NODE_TOTAL="2", **job["variables"])
    shell(script, status=1, CI_NODE_INDEX="1", CI_NODE_TOTAL="2", **job["variables"])
    assert ElementTree.parse(tmp_path / job["artifacts"]["reports"]["junit"]).findall(".//failure")


def test_pytest_plugin(shell, scenario, project, root, tmp_path):
    project(0)
    scenario(
        """
        import random
        import pytest

        @pytest.mark.samebits("--vary", "rerun")
        @pytest.mark.parametrize("seed", [1, None])
        def test_marked(seed):
            generator = random.Random(seed)
            print(generator.random())

        def test_clean_script(samebits_audit):
            assert samebits_audit("scenarios/train.lua")["targets"][0]["verdict"] == "clean"

        def test_faulty_script(samebits_audit):
            samebits_audit("--vary", "none", "shared_key.lua")
        """,
        "test_training.py",
    )
    shutil.copy(root / "scenarios/examples/shared_key.lua", tmp_path)
    line = f"{sys.executable} -m pytest -p pytest_samebits --strict-markers --junitxml results.xml"
    shutil.copy(root / "python/pytest_samebits.py", tmp_path)
    shell(line, status=1)
    cases = ElementTree.parse(tmp_path / "results.xml").findall(".//testcase")
    failures = {case.get("name"): case.findtext("failure") for case in cases}
    assert failures["test_marked[1]"] is None
    assert failures["test_clean_script"] is None
    assert "error: unseeded-rng" in failures["test_marked[None]"]
    assert "error: seed-reuse" in failures["test_faulty_script"]
