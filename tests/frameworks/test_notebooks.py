"""Notebooks on real kernels: as targets, and under nbconvert and papermill."""

import json
import os
import subprocess
import sys
import textwrap
import xml.etree.ElementTree as ElementTree

import pytest

slow = pytest.mark.slow
NBCONVERT = ["--", "jupyter", "nbconvert", "--execute", "--to", "notebook", "a.ipynb"]
PAPERMILL = ["--", "papermill", "a.ipynb", "out.ipynb", "-p", "size", "5"]
TITLE = {"cell_type": "markdown", "source": "# A title", "metadata": {}}
SEEDED = "import numpy as np\nrng = np.random.default_rng(0)"
UNSEEDED = "import numpy as np\nrng = np.random.default_rng()"
TRAINING = """
    import torch
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    def update(x):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
"""


def code(source, *tags):
    lines = textwrap.dedent(source).removeprefix("\n").splitlines(keepends=True)
    return {"cell_type": "code", "source": lines, "metadata": {"tags": tags}, "outputs": [], "execution_count": None}


@pytest.fixture
def notebook(tmp_path):
    """Writes a title and then these cells, so the first of them is cell 2."""

    def write(*cells, name="a.ipynb", kernel="python3", language="python"):
        stored = {
            "cells": [TITLE, *(code(cell) if isinstance(cell, str) else cell for cell in cells)],
            "metadata": {"kernelspec": {"name": kernel, "display_name": kernel, "language": language}},
            "nbformat": 4,
            "nbformat_minor": 4,
        }
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(stored, indent=1))
        return path

    return write


def at(cell, line, file="a.ipynb"):
    return {"file": file, "cell": cell, "line": line}


def found(report):
    return [(finding["rule"], finding["location"]) for finding in report["findings"]]


def digests(report):
    return {run["digest"] for run in report["runs"]}


def test_a_correct_notebook_is_clean_and_runs_as_in_jupyter(samebits, notebook, scenario):
    scenario("SIZE = 3\n", "work/settings.py")
    path = notebook(
        "import asyncio, random, settings\nrandom.seed(0)\nrandom.Random()",
        "%%time\nvalues = [random.random() for _ in range(settings.SIZE)]\nprint(values)",
        "await asyncio.sleep(0)\nfiles = !ls\nassert 'settings.py' in files\nsum(values)",
        name="work/a.ipynb",
    )
    before = path.read_bytes()
    report = samebits.audit("work/a.ipynb", "--vary=rerun", status=0)
    assert (report["verdict"], found(report)) == ("clean", [])
    assert len(report["runs"]) > 1 and len(digests(report)) == 1
    assert path.read_bytes() == before


def test_papermill_names_the_cell_of_the_file_and_not_of_its_copy(samebits, notebook):
    notebook(code("size = 3", "parameters"), "import random", "\n\n%%time\nx = 1\nprint(random.random() * size)")
    assert found(samebits.audit("--vary=rerun", *PAPERMILL, status=1)) == [("unseeded-rng", at(4, 4))]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"cells": [\n}', "a.ipynb:2: not a notebook"),
        ("[]", "no list of 'cells'"),
        ('{"nbformat": 3, "worksheets": []}', "nbformat 3 is too old"),
        ('{"cells": [{"cell_type": "code", "source": 1}]}', "a.ipynb:cell 1: a cell needs"),
        ('{"cells": [], "metadata": {"kernelspec": {"name": "ir", "language": "R"}}}', "its kernel is for R"),
        pytest.param('{"cells": [], "metadata": {"kernelspec": {"name": "gone"}}}', "'gone' is not inst", marks=slow),
    ],
)
def test_a_notebook_that_cannot_run_is_bad_input(samebits, scenario, text, complaint):
    scenario(text, "a.ipynb")
    assert complaint in samebits.audit("a.ipynb", status=2)["error"]["message"]


@slow
def test_the_named_kernel_runs_unless_python_is_given(samebits, notebook, scenario, tmp_path):
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": argv, "display_name": "mine", "language": "python", "env": {"WHO": "mine", "PYTHONPATH": "lib"}}
    scenario(json.dumps(spec), "jupyter/kernels/mine/kernel.json")
    notebook("import os\nprint('kernel', os.environ.get('WHO'), 1.5)", kernel="mine")
    env = {"JUPYTER_PATH": str(tmp_path / "jupyter")}
    assert "kernel mine" in samebits("run", "a.ipynb", env=env, status=0).stdout
    assert "kernel None" in samebits("run", "a.ipynb", "--python", "python3", env=env, status=0).stdout

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    bare = {"PATH": f"{tmp_path}/bare/bin:{os.environ['PATH']}"}
    assert "kernel mine" in samebits("run", "a.ipynb", env=env | bare, status=0).stdout
    assert "has no Jupyter" in samebits("run", "a.ipynb", env=bare, status=2).stderr


@slow
@pytest.mark.parametrize("command", [["a.ipynb"], NBCONVERT, PAPERMILL])
@pytest.mark.parametrize(
    ("cell", "message", "place"),
    [("x = 1\nfail()", "ZeroDivisionError", at(2, 2)), ("\n\nx = 1\ny = = 2", "SyntaxError", at(3, 3))],
)
def test_a_cell_that_raises_is_a_crash(samebits, notebook, command, cell, message, place):
    notebook("def fail():\n    return 1 / 0", cell, "print(1.5)")
    (run,) = samebits.audit(*command, status=3)["runs"]
    assert run["error"]["message"].startswith(message) and run["error"]["location"] == place


@slow
def test_tags_skip_a_cell_and_let_one_raise(samebits, notebook):
    notebook(code("1 / 0", "skip-execution"), code("1 / 0", "raises-exception"), "print(1.5)")
    report = samebits.audit("a.ipynb", "--vary=rerun", status=0)
    assert [gap["what"] for gap in report["not_checked"] if "cell" in gap["what"]] == ["the rest of cell 3"]


@slow
def test_a_kernel_that_dies_leaves_the_audit_incomplete(samebits, notebook):
    notebook("print(1.5)", "import os\nos.kill(os.getpid(), 9)")
    assert "a.ipynb:cell 3: the kernel ended by signal 9" in samebits("audit", "a.ipynb", status=3).stdout


@slow
@pytest.mark.parametrize(
    "command",
    [
        NBCONVERT,
        ["--", "jupyter", "nbconvert", "--execute", "--to", "html", "a.ipynb"],
        ["--", "python", "-m", "nbconvert", "--execute", "--inplace", "a.ipynb"],
        ["--", "jupyter", "execute", "a.ipynb"],
        ["--", "papermill", "a.ipynb", "{run_dir}/out.ipynb"],
        ["--", "python", "driver.py"],
    ],
)
def test_jupyters_own_work_is_no_result(samebits, notebook, scenario, command):
    scenario("import papermill\npapermill.execute_notebook('a.ipynb', 'out.ipynb')\n", "driver.py")
    path = notebook(SEEDED, "%time x = rng.normal(size=3)\nprint(x)", "x * 2")
    before = path.read_bytes()
    report = samebits.audit(*command, status=0)
    assert found(report) == [] and digests(report) == {samebits.run("a.ipynb")["digest"]}
    assert path.read_bytes() == before


@slow
@pytest.mark.parametrize(
    "shown",
    [
        "rng.normal()",
        "display(rng.normal());",
        "x = np.ones(5000)\nx[2500] = rng.normal()\nx",
        "import pandas\npandas.DataFrame({'a': 1 + 1e-9 * rng.normal(size=3)})",
        "from IPython.display import Markdown\nMarkdown(f'**{rng.normal()}**')",
        "import matplotlib.pyplot as plt\nplt.plot(rng.normal(size=9));",
        "x = rng.normal(size=3)",
    ],
)
def test_what_a_cell_displays_or_leaves_is_a_result(samebits, notebook, shown):
    notebook(UNSEEDED, shown)
    assert [rule for rule, _ in found(samebits.audit("a.ipynb", "--vary=rerun", status=1))] == ["unseeded-rng"]
    notebook(SEEDED, shown)
    report = samebits.audit("a.ipynb", "--vary=rerun", status=0)
    assert found(report) == [] and len(digests(report)) == 1


@slow
@pytest.mark.parametrize(
    ("cell", "line"),
    [
        ("x = 1\n%time y = random.random()", 2),
        ("%%capture\nx = 1\ny = random.random()", 3),
        ("%%capture\n%%time\nx = 1\ny = random.random()", 4),
        ("!echo a \\\n  b \\\n  c\ny = random.random()", 4),
        ("import asyncio\nawait asyncio.sleep(0)\ny = random.random()", 3),
        ("import joblib\ndef draw():\n    return random.random()\ny = joblib.Parallel(2)([joblib.delayed(draw)()])", 3),
    ],
)
def test_lines_are_those_of_the_cell(samebits, notebook, cell, line):
    notebook("import random", cell, "y")
    report = samebits.audit("a.ipynb", "--vary=rerun", status=1)
    assert found(report) == [("unseeded-rng", at(3, line))]
    assert not [gap for gap in report["not_checked"] if "worker" in gap["what"]]


@slow
def test_a_notebook_and_a_module_that_it_runs_keep_their_own_places(samebits, notebook, scenario):
    scenario("import random\ndef draw():\n    return random.Random().random()\n", "work/helpers.py")
    notebook("import numpy as np\nx = np.random.rand()", name="work/shared.ipynb")
    notebook("%run shared.ipynb", "import helpers\nx, helpers.draw()", name="work/a.ipynb")
    places = [place for _, place in found(samebits.audit("work/a.ipynb", "--vary=rerun", status=1))]
    assert sorted(places, key=len) == [{"file": "work/helpers.py", "line": 3}, at(2, 2, "work/shared.ipynb")]


@slow
@pytest.mark.parametrize("command", [["a.ipynb"], NBCONVERT])
def test_cells_with_the_same_text_are_two_places(samebits, notebook, command):
    twin = "parts.append(np.random.default_rng(7).normal(size=50))"
    notebook("import numpy as np\nparts = []", twin, twin, "float(parts[0] @ parts[1])")
    (finding,) = samebits.audit("--vary=rerun", *command, status=1)["findings"]
    assert (finding["rule"], finding["location"]) == ("seed-reuse", at(4, 1))
    assert "line 1 of cell 3" in finding["message"] and finding["related"][0]["cell"] == 3


@slow
def test_the_line_of_a_cell_magic_is_no_caller(samebits, notebook):
    helper = "import numpy as np\ndef noise():\n    return np.random.default_rng(7).normal(size=50)"
    notebook(helper, "%%time\na = noise()\nb = noise()\nprint(a @ b)")
    samebits("run", "a.ipynb", "--trace", "trace", status=0)
    events = map(json.loads, samebits("show", "trace", "--format", "json", status=0).stdout.splitlines())
    draws = [event["frames"] for event in events if event["event"] == "site" and event["op"] == "normal"]
    assert [[(frame["cell"], frame["line"]) for frame in frames] for frames in draws] == [
        [(2, 3), (3, 2)],
        [(2, 3), (3, 3)],
    ]


@slow
def test_a_loaders_workers_repeat_in_a_class_of_an_earlier_cell(samebits, notebook):
    dataset = """
        import numpy as np
        class Noisy(torch.utils.data.Dataset):
            rng = np.random.default_rng(0)
            data = torch.arange(128.0).reshape(32, 4) / 128
            def __len__(self):
                return 32
            def __getitem__(self, index):
                return self.data[index] + torch.tensor(self.rng.normal(size=4)).float()
    """
    notebook(TRAINING, dataset, "for x in torch.utils.data.DataLoader(Noisy(), 4, num_workers=2):\n    update(x)")
    (finding,) = samebits.audit("a.ipynb", "--vary=rerun", status=1)["findings"]
    assert finding["rule"] == "repeated-sample" and finding["location"] in (at(3, 3), at(3, 8))


@slow
@pytest.mark.parametrize("command", [["a.ipynb"], NBCONVERT, PAPERMILL])
def test_max_steps_ends_the_notebook(samebits, notebook, command):
    notebook(TRAINING, "while True:\n    update(torch.randn(8, 4))", "1 / 0")
    report = samebits.audit("--max-steps=3", "--vary=rerun", *command, status=0)
    assert {run["outcome"] for run in report["runs"]} == {"stopped"} and report["coverage"]["steps"] == 3


@slow
def test_the_repeats_of_timeit_are_no_fault_and_are_listed_as_unchecked(samebits, notebook):
    notebook(SEEDED, "x = rng.normal(size=9)\n%timeit -r 2 np.random.default_rng(0).normal()", "x.sum()")
    report = samebits.audit("a.ipynb", "--vary=rerun", status=0)
    assert found(report) == [] and len(digests(report)) == 1
    assert "code under %timeit" in [gap["what"] for gap in report["not_checked"]]


@slow
def test_every_format_names_the_cell_and_quotes_its_line(samebits, notebook, tmp_path):
    faulty = "y = random.random()"
    path = notebook("import random", f"x = 1\n{faulty}", "y")
    physical = next(number for number, line in enumerate(path.read_text().splitlines(), 1) if faulty in line)

    def report(form):
        return samebits("audit", "a.ipynb", "--vary=rerun", "--format", form, status=1).stdout

    for form in ("text", "markdown", "html", "junit"):
        text = report(form).replace("\\", "")
        assert "a.ipynb:cell 3:2" in text and faulty in text, form
    assert ElementTree.fromstring(text).find(".//testcase[@file]").get("line") == str(physical)
    (before,) = json.loads(report("sarif"))["runs"][0]["results"]
    assert before["locations"][0]["physicalLocation"]["region"]["startLine"] == physical

    notebook("import random", TITLE, f"x = 1\n{faulty}", "y")
    (after,) = json.loads(report("sarif"))["runs"][0]["results"]
    assert after["partialFingerprints"] == before["partialFingerprints"]
    samebits("run", "a.ipynb", "--trace", "trace", status=0)
    assert "at a.ipynb:cell 4:2" in samebits("show", "trace", status=0).stdout

    notebook("import random", f"x = 1\n{faulty}  # samebits: allow unseeded-rng", "y")
    assert samebits.audit("a.ipynb", "--vary=rerun", status=0)["findings"][0]["severity"] == "note"


@slow
def test_a_lock_survives_a_new_cell_and_catches_a_new_result(samebits, notebook):
    notebook(SEEDED, "%%time\nx = rng.normal(size=3)", "x")
    samebits("gate", "a.ipynb", "--update", "--vary=rerun", status=0)
    notebook(TITLE, SEEDED, "unused = 1", "%%time\nx = rng.normal(size=3)", "x")
    samebits("gate", "a.ipynb", "--vary=rerun", status=0)
    notebook(SEEDED, "%%time\nx = rng.normal(size=3)", "x + 1e-12")
    (target,) = samebits.json("gate", "a.ipynb", "--vary=rerun", status=1)["targets"]
    assert target["findings"][0]["location"] == at(4, 1)


@slow
def test_diff_names_the_cell_on_either_side(samebits, notebook, tmp_path):
    loop = "for _ in range(3):\n    x = torch.randn(8, 4)\n    update(x.{}())"
    notebook(TRAINING, loop.format("tanh"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "a.ipynb"], ["commit", "-m", "A"]):
        subprocess.run([*git, *arguments], cwd=tmp_path, check=True, capture_output=True)
    notebook(TITLE, TRAINING, loop.format("tanh"), name="moved.ipynb")
    assert samebits.json("diff", "a.ipynb", "moved.ipynb", status=0)["verdict"] == "same"

    notebook(TITLE, TRAINING, loop.format("relu"))
    (cause,) = samebits.json("diff", "--rev", "HEAD", "a.ipynb", status=1)["causes"]
    assert (cause["location"], cause["reference_location"]) == (at(4, 3), at(3, 3))
    text = samebits("diff", "--rev", "HEAD", "a.ipynb", status=1).stdout
    assert "update(x.relu())" in text and "update(x.tanh())" in text


def test_what_a_notebook_leaves_unseen_is_listed(samebits, notebook):
    cells = ["print(0.5)", "%%bash\necho $RANDOM", "!exit 7", "%%capture\nprint(1)", "exit()", "print(2)"]
    report = samebits.audit(notebook(*cells), "--vary=none", status=0)
    assert [gap["what"] for gap in report["not_checked"] if gap["why"] != "left out by --vary"] == [
        "what shell commands print",
        "the rest of `exit 7`",
        "what is printed under %%capture",
        "any cells after cell 6",
    ]


@slow
def test_draws_while_the_kernel_starts_do_not_move_a_pinned_generator(samebits, notebook, scenario, tmp_path):
    # Planted: how often the kernel draws before its first cell depends on the run.
    start = "import os, random\nfor _ in range(int(os.environ['DRAWS'])): random.random()"
    scenario(start, "ipython/profile_default/startup/draw.py")
    path = notebook("import random\nprint(random.random())")

    def digest(draws):
        environment = {"IPYTHONDIR": str(tmp_path / "ipython"), "DRAWS": draws}
        return json.loads(samebits("run", "--pin", "--format=json", path, env=environment, status=0).stdout)["digest"]

    assert digest("1") == digest("2")
