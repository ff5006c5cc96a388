"""[tool.samebits] in pyproject.toml."""

import json
import re
import sys
from pathlib import Path

import pytest

STEPS = """
    local params = sb.scenario { numerics = "reproducible", params = { lr = 1.0, width = 1 } }
    print("given", params.lr, params.width)
    for _ in sb.steps(5) do sb.metric("x", sb.random.uniform({ 2 })) end
"""


@pytest.fixture
def configure(samebits, scenario, tmp_path):
    """Writes the table, whose first key is on line 2, beside the scenario a.lua and the empty folder sub."""
    scenario(STEPS, "a.lua")
    (tmp_path / "sub").mkdir()

    def write(*lines):
        (tmp_path / "pyproject.toml").write_text("\n".join(["[tool.samebits]", *lines, ""]))

    return write


def test_a_bare_gate_has_one_lock_wherever_it_starts(samebits, configure, scenario, tmp_path):
    scenario("import random; print(random.Random(open('a.lua').read()).random())", "train.py")
    commands = [f"{sys.executable} -m train", [sys.executable, "train.py", "a b"], f"A=1 {sys.executable} train.py"]
    configure('targets = ["*.lua"]', f"commands = {json.dumps(commands)}", "vary = []", 'digests = "none"', "seed = 3")
    samebits.folder = tmp_path / "sub"
    samebits("gate", "--update", "--jobs=2", "--format=json", "--output=report.json", status=0)
    assert [path.name for path in samebits.folder.iterdir()] == ["report.json"]
    entries = json.loads((tmp_path / "samebits.lock").read_text())["targets"]
    names = {"a.lua", commands[0], " ".join(commands[1]), f"sh -c {commands[2]}"}
    assert {entry["target"]: entry["options"] for entry in entries} == {name: {"seed": "3"} for name in names}

    assert "using [tool.samebits] in ../pyproject.toml" in samebits("gate", "../a.lua", status=0).stderr
    samebits.folder = tmp_path
    samebits("gate", "--no-commands", status=0)


def test_flags_override_the_file(samebits, configure):
    options = ["max-steps = 2", 'vary = ["threads"]', "verbose = true", "param = { lr = 2.0, width = 3 }", "jobs = 2"]
    configure('targets = ["a.lua"]', *options)

    def audit(*flags):
        result = samebits("audit", *flags, status=0)
        factors = re.findall(r"^  \d +(\w+)", result.stdout, re.M)
        given = re.search(r"given\t(.*)", result.stderr)[1].split()
        return int(re.search(r"(\d) steps", result.stdout)[1]), factors, given

    assert audit() == (2, ["baseline", "threads"], ["2.0", "3"])
    assert audit("--max-steps=3", "--vary=rerun", "--param=width=4") == (3, ["baseline", "rerun"], ["2.0", "4"])
    assert audit("--no-max-steps", "--no-verbose", "--no-param") == (5, [], ["1.0", "1"])
    assert audit("--no-config", "--vary=none", "a.lua") == (5, [], ["1.0", "1"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("max_steps = 2", "unknown key 'max_steps' in [tool.samebits]; did you mean 'max-steps'?"),
        ('max-steps = "2"', "max-steps: expected a whole number, and found a string"),
        ("max-steps = -1", "max-steps: -1 is too small"),
        ('vary = ["thread"]', "vary: unknown factor 'thread'; did you mean 'threads'?"),
        ("in-place = 1", "in-place: expected true or false"),
        ('commands = "python3 a.py"', "commands: expected a list"),
        ('commands = ["python3", "a.py"]', "commands: 'a.py' is no program"),
        ("update = true", "update cannot be set in the file"),
        ("seed = ", "invalid TOML"),
    ],
)
def test_a_fault_in_the_file_has_its_line(samebits, configure, line, message):
    configure('targets = ["a.lua"]', line)
    assert f"pyproject.toml:3: {message}" in samebits("gate", "a.lua", status=2).stderr


def test_a_file_without_the_table_changes_nothing(samebits, configure, tmp_path):
    (tmp_path / "pyproject.toml").write_text('# [tool.samebits]\n[project\ndependencies = ["samebits"]\n')
    assert samebits("audit", "--vary=none", "a.lua", status=0).stderr == "given\t1.0\t1\n"
    assert "pyproject.toml:2: invalid TOML" in samebits("audit", status=2).stderr


def test_the_search_ends_at_the_top_of_a_checkout(samebits, configure, tmp_path):
    configure('targets = ["a.lua"]')
    samebits.folder = tmp_path / "sub"
    (samebits.folder / ".git").mkdir()
    assert "no target" in samebits("audit", status=2).stderr
    assert samebits.audit("--config=../pyproject.toml", "--vary=none", status=0)["target"] == "a.lua"


@pytest.mark.parametrize(
    "line",
    [
        'commands = ["touch ran"]',
        'python = "./tool"',
        'resume-command = "touch ran"',
        'output = "ran"',
        'capsules = "ran"',
        'lock = "ran"',
        "in-place = true",
        "timeout = 601",
        "jobs = 2",
        'max-memory = "9G"',
        'max-script-memory = "2G"',
        'max-tensor-size = "5G"',
        'max-trace-size = "17G"',
        "max-nesting = 51",
        "max-graph-size = 1000001",
        'targets = ["train.py"]',
        'targets = ["sub/../a.lua"]',
        'targets = ["li*/a.lua"]',
        'param = { lr = ".." }',
        'param = { lr = ".env" }',
    ],
)
def test_an_untrusted_file_runs_writes_and_loosens_nothing(samebits, configure, tmp_path, line):
    (tmp_path / "train.py").write_text("open('ran', 'w')")
    (tmp_path / ".env").touch()
    (tmp_path / "link").symlink_to(".")
    configure("untrusted = false", line, "" if line.startswith("targets") else 'targets = ["a.lua"]')
    stderr = samebits("gate", "--untrusted", "--update", status=2).stderr
    assert re.search(r"pyproject.toml:3: .*--untrusted", stderr)
    assert not (tmp_path / "ran").exists()


def test_an_untrusted_file_may_tighten_a_limit(samebits, configure, scenario):
    scenario("sb.zeros({ 1000, 1000 })", "a.lua")
    configure('commands = ["touch ran"]', "timeout = 9999", 'max-tensor-size = "1M"', 'vary = "none"')
    assert "--max-tensor-size" in samebits("audit", "--untrusted", "--timeout=60", "a.lua", status=2).stderr


def test_the_tables_in_the_manual_are_valid(samebits, tmp_path):
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    tables = re.findall(r"```toml\n(.*?)```", page, re.S)
    assert tables
    for table in tables:
        (tmp_path / "pyproject.toml").write_text(table)
        assert "no target" in samebits("gate", "--no-targets", "--no-commands", status=2).stderr


def test_a_command_in_a_subfolder_has_its_own_entry_in_the_lock(samebits, configure, scenario, tmp_path):
    scenario("print(0.5)", "train.py")
    scenario("print(0.25)", "sub/train.py")
    command = f"{sys.executable} train.py"
    configure(f'commands = ["{command}"]', "vary = []")
    samebits("gate", "--update", status=0)
    samebits.folder = tmp_path / "sub"
    samebits("gate", "--update", "--", sys.executable, "train.py", status=0)
    entries = json.loads((tmp_path / "samebits.lock").read_text())["targets"]
    assert [entry["target"] for entry in entries] == [command, f"{command} (in sub)"]
    samebits("gate", status=0)


def test_merged_paths_are_relative_to_where_the_gate_started(samebits, configure, scenario, tmp_path):
    configure('targets = ["a.lua"]', "vary = []")
    samebits.folder = tmp_path / "sub"
    samebits("gate", "--update", status=0)
    scenario("for _ in sb.steps(3) do sb.metric('x', sb.random.normal({ 9 }, { key = sb.key(1) })) end", "a.lua")
    samebits("gate", "--shard=1/1", "--format=json", "--output=part.json", status=1)
    (merged,) = json.loads(samebits("merge", "--format=json", "part.json", status=1).stdout)["targets"]
    assert {merged["target"], *(finding["location"]["file"] for finding in merged["findings"])} == {"../a.lua"}


def test_an_untrusted_parameter_stays_in_the_files_folder(samebits, scenario, tmp_path):
    scenario("1", "private.csv")
    scenario("local params = sb.scenario { params = { p = '' } }\nprint(sb.data.csv(params.p))", "pr/s.lua")
    scenario('[tool.samebits]\nparam = { p = "private.csv" }', "pr/pyproject.toml")
    result = samebits("audit", "--untrusted", "--config=pr/pyproject.toml", "pr/s.lua", status=2)
    assert "pyproject.toml:2: param: under --untrusted the file cannot name" in result.stderr


@pytest.mark.parametrize("name", ["pyproject.toml", "analysis.ipynb"])
def test_a_report_replaces_no_settings_or_notebook(samebits, configure, scenario, name):
    kept = scenario("[tool.samebits]\n", name)
    assert "a report will not replace" in samebits("audit", "--output", name, "a.lua", status=2).stderr
    assert kept.read_text() == "[tool.samebits]\n"
