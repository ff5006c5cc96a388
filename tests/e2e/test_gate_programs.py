"""What the gate locks of a program, and the locks that the first release wrote."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from test_gate import edit, errors

FIRST_RELEASE = Path(__file__).parent / "fixtures" / "first_release"

PROGRAM = """
import logging
import multiprocessing
import os
import pickle
import resource
import tempfile
import time

import samebits

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(filename)s:%(lineno)d %(funcName)s %(message)s")


def work(task):
    print(task * 1.25)


start = time.time()
for step in range(4):
    began = time.time()
    loss = 1 / (step + 1)
    samebits.metric("loss", loss)
    samebits.step()
    print(f"{loss=} in {time.time() - began:.0f} s")
logging.info("accuracy %.2f", 0.75)
print(os.getpid(), os.getcwd(), tempfile.mkdtemp(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 20)
with multiprocessing.Pool(2) as pool:
    pool.map(work, range(4))
with open("labels.txt", "w") as file:
    file.write("cat\\ndog\\n")
with open("history.log", "a") as file:
    file.write(f"score 0.125 after {time.time() - start:.0f} s\\n")
with open("model.pkl", "wb") as file:
    pickle.dump({"loss": [loss, 2.5], "seconds": round(time.time() - start), "folder": os.getcwd()}, file)
if not os.path.exists("cache.txt"):
    with open("cache.txt", "w") as file:
        file.write("1")
with open("cache.txt") as file:
    file.read()
"""


def gate(samebits, path, *arguments, status=0, python=sys.executable):
    report = samebits.json("gate", "--vary", "none", "--python", python, *arguments, path.name, status=status)
    return report["targets"][0]


def check_first_release(samebits, name, changed, python=sys.executable):
    """The lock is that release's own, but for its environment: these programs' bits hold on any machine."""
    lock = json.loads((FIRST_RELEASE / "samebits.lock").read_text())
    for entry in lock["targets"]:
        entry["environment"] = {"samebits": "0.0.1"}
    (samebits.folder / "samebits.lock").write_text(json.dumps(lock))
    path = Path(shutil.copy(FIRST_RELEASE / name, samebits.folder))
    assert "the digests" not in [gap["what"] for gap in gate(samebits, path, python=python)["not_checked"]]
    edit(path, "* 0.5", "* 0.75")
    (finding,) = errors(gate(samebits, path, status=1, python=python))
    assert finding["rule"] == "changed-bits"
    assert any(series.startswith(changed) for series in finding["evidence"]["changed"])


@pytest.fixture
def locked(samebits, scenario):
    path = scenario(PROGRAM, "train.py")
    gate(samebits, path, "--update")
    return path


def test_lock_survives_moves_renames_and_the_files_of_a_real_run(samebits, locked, tmp_path_factory):
    written = (samebits.folder / "samebits.lock").read_text()
    assert json.loads(written)["version"] == 2
    assert len(written) < 2000
    samebits.folder = Path(shutil.copytree(samebits.folder, tmp_path_factory.mktemp("elsewhere") / "copy"))
    source = locked.read_text().replace("loss", "error").replace('metric("error"', 'metric("loss"')
    (samebits.folder / "train.py").write_text("# a comment\n\n" + source.replace("work", "compute"))
    (samebits.folder / "history.log").write_text("score 0.5 after 3 s\n")
    (samebits.folder / "cache.txt").write_text("1")
    gate(samebits, locked)


def test_change_that_shows_in_one_result_alone_fails(samebits, locked):
    source = locked.read_text()
    for old, new, changed in [
        ("0.75", "0.76", "output the printed numbers"),
        ("1.25", "1.5", "output the printed numbers of workers"),
        ("dog", "bird", "file labels.txt"),
        ("0.125", "0.25", "file history.log"),
        ("2.5", "2.25", "file model.pkl"),
    ]:
        locked.write_text(source.replace(old, new))
        (finding,) = errors(gate(samebits, locked, status=1))
        assert (finding["rule"], finding["evidence"]["changed"]) == ("changed-bits", [changed])
        assert finding["location"]["file"] == "train.py"


@pytest.mark.parametrize(
    "line",
    [
        "print(random.random())",
        "open('out.txt', 'w').write(str(random.random()))",
        "samebits.metric('year', time.time() // 1e7)",
    ],
)
def test_update_refuses_results_that_follow_entropy_or_the_clock(samebits, scenario, line):
    path = scenario(f"import random, time, samebits\n{line}\n", "train.py")
    assert errors(gate(samebits, path, "--update", status=1))[0]["rule"] == "unstable-digests"
    assert not (samebits.folder / "samebits.lock").exists()


@pytest.mark.parametrize(("line", "text_is_locked"), [("", True), ("print(time.time())", False)])
def test_recorded_text_is_locked_unless_the_clock_was_read(samebits, scenario, line, text_is_locked):
    path = scenario(f"import time, samebits\nsamebits.metric('loss', 1.0)\nprint(0.5)\n{line}\n", "train.py")
    samebits("run", "--python", sys.executable, "--trace", "traces", path, status=0)
    samebits("gate", "--update", "traces", status=0)
    assert ("printed numbers" in (samebits.folder / "samebits.lock").read_text()) == text_is_locked


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("printed.py", "output the printed result"),
        ("threaded.py", "output the printed result in thread"),
    ],
)
def test_lock_of_the_first_release_still_holds(samebits, name, changed):
    check_first_release(samebits, name, changed)
