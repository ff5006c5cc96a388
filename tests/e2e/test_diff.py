"""`diff` on scenarios, commits, traces and programs without a framework. Every edit here is planted."""

import shlex
import subprocess
import sys

import pytest

TRAINING = """local w1 = sb.variable("w1", 0.25 * sb.random.normal({ 8, 16 }))
local w2 = sb.variable("w2", 0.1 * sb.random.normal({ 16, 1 }))
local teacher = sb.tensor({ { 1 }, { -2 }, { 3 }, { 0 }, { 1 }, { 2 }, { -1 }, { 4 } })
local adam = sb.optim.adam({ w1, w2 }, { lr = 0.01 })
local train = sb.graph(function(x, y)
  local grads, loss = sb.grad({ w1, w2 }, function()
    local hidden = sb.tanh(sb.matmul(x, w1) / 3)
    local residual = sb.matmul(hidden, w2) - y
    return sb.mean(residual * residual)
  end)
  adam:apply(grads)
  return loss
end)
for step in sb.steps(12) do
  local x = sb.random.normal({ 16, 8 })
  local y = sb.matmul(x, teacher)
  sb.metric("loss", train(x, y))
end
"""
ROUNDING = ("sb.matmul(x, w1) / 3", "sb.matmul(x / 3, w1)")
ACTIVATION = ("sb.tanh(", "sb.relu(")
LOSS = ("sb.mean(residual * residual)", "sb.mean(residual * residual + 0.1 * sb.abs(residual))")


def edited(*edits, source=TRAINING):
    for old, new in edits:
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    return "-- Every line has moved.\n" + source.replace("w1", "first").replace("hidden", "h")


def real_causes(report):
    return [
        (cause["kind"], cause["location"]["line"], cause["step"])
        for cause in report["causes"]
        if cause["kind"] != "rounding"
    ]


@pytest.fixture
def diff(samebits, scenario):
    def run(*edits, options=(), status=1):
        scenario(TRAINING, "a.lua")
        scenario(edited(*edits), "b.lua")
        return samebits.json("diff", *options, "a.lua", "b.lua", status=status)

    return run


@pytest.fixture
def git(tmp_path):
    def run(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True).strip()

    run("init", "--quiet")
    return run


def test_renames_moved_lines_and_logging_change_nothing(diff):
    report = diff(("  sb.metric(", '  sb.metric("size", sb.sum(y * y))\n  sb.metric('), status=0)
    assert (report["verdict"], report["causes"]) == ("same", [])
    assert report["notes"] == ["B also reports 12 values that A does not."]


def test_another_form_of_one_computation_is_rounding(diff):
    report = diff(ROUNDING)
    assert report["causes"]
    assert {(cause["kind"], cause["location"]["line"]) for cause in report["causes"]} == {("rounding", 8)}
    assert diff(ROUNDING, options=["--allow-rounding"], status=0)["verdict"] == "different"


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ([ROUNDING, LOSS], [("computation", 10, 0)]),
        ([ACTIVATION, LOSS, ("lr = 0.01", "lr = 0.02")], [("computation", line, 0) for line in (8, 10, 12)]),
        ([("w1) / 3", "w1) / 3.0001")], [("computation", 8, 0)]),
        ([("{ -1 }", "{ -3 }"), ACTIVATION], [("data", 4, 0), ("computation", 8, 0)]),
        (
            [("local w2", "local spare = sb.random.uniform({ 3 })\nlocal w2"), LOSS],
            [("draws", 3, None), ("computation", 11, 0)],
        ),
        ([ROUNDING, ("  sb.metric(", "  if step >= 7 then y = y * 2 end\n  sb.metric(")], [("data", 18, 7)]),
    ],
)
def test_each_edit_is_one_cause(diff, edits, expected):
    assert real_causes(diff(*edits, options=["--allow-rounding"])) == expected


def test_a_cause_has_both_lines_and_its_size(diff):
    (cause,) = diff(("w1) / 3", "w1) / 3.003"))["causes"]
    assert (cause["reference_location"], cause["location"]) == (
        {"file": "a.lua", "line": 7},
        {"file": "b.lua", "line": 8},
    )
    assert cause["message"] == "a constant is 3.003, where A's is 3"
    assert cause["size"] == pytest.approx(1e-3, rel=0.01)


def test_a_longer_run_is_never_rounding(diff):
    report = diff(ROUNDING, ("sb.steps(12)", "sb.steps(13)"), options=["--allow-rounding"])
    assert report["causes"][-1]["message"] == "B takes 13 steps, and A 12"


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_each_format_shows_both_lines_as_text(samebits, scenario, form):
    scenario(TRAINING, "a.lua")
    scenario(edited(("sb.tanh(sb.matmul(x, w1) / 3)", "sb.relu(sb.matmul(x, w1) / 3) -- <script>")), "b.lua")
    report = samebits("diff", "--format", form, "a.lua", "b.lua", status=1).stdout
    assert "sb.tanh(sb.matmul(x, w1) / 3)" in report
    assert "sb.relu(sb.matmul(x, first) / 3)" in report
    assert "B computes relu, where A computes tanh" in report
    if form == "html":
        assert "<script>" not in report
        assert "Relative distance of the losses" in report


def test_traces_give_the_first_cause_and_say_so(samebits, scenario):
    for name, source in (("a", TRAINING), ("b", edited(ACTIVATION, LOSS))):
        samebits.run("--mode", "eager", "--trace", name, scenario(source, "train.lua"))
    report = samebits.json("diff", "--allow-rounding", "a", "b", status=1)
    assert (real_causes(report), report["findings"]) == ([("computation", 8, 0)], [])
    assert report["not_checked"][0]["what"] == "the causes after the first"


def state_of(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def test_the_gate_names_the_diff_that_explains_two_commits(samebits, scenario, git, tmp_path, no_opencl):
    source = TRAINING.replace(TRAINING.splitlines()[2], 'local teacher = sb.data.csv("data/teacher.csv")')
    scenario("1\n-2\n3\n0\n1\n2\n-1\n4\n", "data/teacher.csv")
    scenario(source, "train.lua")
    samebits("gate", "--update", "--vary", "none", "train.lua", status=0, env=no_opencl)
    git("add", "train.lua", "samebits.lock")
    git("commit", "--quiet", "-m", "Lock it")
    locked = git("rev-parse", "--short", "HEAD")
    scenario(edited(ACTIVATION, source=source), "train.lua")
    git("commit", "--quiet", "-am", "Change it")
    scenario(edited(ACTIVATION, LOSS, source=source), "train.lua")

    (target,) = samebits.json("gate", "--vary", "none", "train.lua", status=1, env=no_opencl)["targets"]
    line = target["findings"][0]["evidence"]["explain"]
    assert line == f"samebits diff --rev {locked} train.lua"
    before = state_of(tmp_path)
    report = samebits.json(*shlex.split(line)[1:], status=1)
    assert real_causes(report) == [("computation", 8, 0), ("computation", 10, 0)]
    assert real_causes(samebits.json("diff", "--rev", "HEAD", tmp_path / "train.lua", status=1)) == [
        ("computation", 10, 0)
    ]
    assert "sb.tanh(" in samebits("diff", "--rev", locked, "train.lua", status=1).stdout
    assert state_of(tmp_path) == before


def test_a_commit_imports_its_own_modules_and_harms_no_data(samebits, scenario, git, tmp_path):
    scenario("SCALE = 0.5\n", "src/settings.py")
    scenario(
        "import settings\nopen('data/log', 'a').write('x')\nprint(float(open('data/x').read()) * settings.SCALE)\n",
        "train.py",
    )
    git("add", ".")
    git("commit", "--quiet", "-m", "Start")
    scenario("3\n", "data/x")
    scenario("", "data/log")
    options = {"env": {"PYTHONPATH": str(tmp_path / "src")}}
    arguments = ["diff", "--rev", "HEAD", "--", sys.executable, "train.py"]
    assert samebits.json(*arguments, status=0, **options)["verdict"] == "same"
    scenario("SCALE = 0.25\n", "src/settings.py")
    before = state_of(tmp_path)
    assert samebits.json(*arguments, status=1, **options)["location"] == {"file": "src/settings.py", "line": 1}
    assert state_of(tmp_path) == before


@pytest.mark.parametrize("line", ["python3 {top}/train.py", "cd '{top}' && python3 train.py", "python3 $TOP/train.py"])
def test_a_path_into_the_checkout_never_hides_a_change(samebits, scenario, git, tmp_path, line):
    scenario("print(0.5)\n", "train.py")
    git("add", ".")
    git("commit", "--quiet", "-m", "Start")
    scenario("print(0.25)\n", "train.py")
    arguments = ["diff", "--rev", "HEAD", "--command", line.format(top=tmp_path)]
    samebits(*arguments, status=3 if "$" in line else 1, env={"TOP": str(tmp_path)})
    scenario("print(0.25)\n", "new.py")
    report = samebits.json("diff", "--rev", "HEAD", "--command", "python3 new.py", status=3)
    assert "none of the code" in report["not_checked"][0]["why"]


LOOP = "for i in range(5):\n    print('loss', 1 / (i + 2))\n"
MANY = "for i in range(25000):\n    print('loss', 1 / (i + 2))\n"
LABELS = "open('labels.csv', 'w').write('1,cat\\n2,dog\\n')\n"


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        (LOOP, LOOP.replace("5", "4"), "different"),
        (LOOP, LOOP.replace("range(5)", "reversed(range(5))"), "different"),
        ("print('train', 0.5, 'test', 0.7)", "print('train', 0.7, 'test', 0.5)", "different"),
        ("print(0.5)\nprint('auc', 0.7)", "print(0.5)\nprint('auc', None)", "different"),
        ("print(0.5)\nprint('best ridge')", "print(0.5)\nprint('best lasso')", "different"),
        (LABELS, LABELS.replace("cat", "cow").replace("dog", "cat").replace("cow", "dog"), "different"),
        (MANY, MANY.replace("(i + 2)", "(i + 2 + (i == 24000))"), "different"),
        (MANY, MANY + "    print('rate', i / 7)\n", "same"),
        (LOOP, LOOP.replace("loss", "error") + "print('rows', 9)\n", "same"),
        ("print(0.5)\nprint(0.7)", "print(0.7)\nprint(3)\nprint(0.5)", "same"),
    ],
)
def test_what_both_sides_report_is_compared_in_order(samebits, scenario, a, b, verdict):
    report = samebits.json("diff", scenario(a, "a.py"), scenario(b, "b.py"), status=int(verdict == "different"))
    assert report["verdict"] == verdict


@pytest.mark.parametrize(
    ("a", "b", "status"),
    [
        ('sb.metric("x", 1) sb.metric("y", 2)', 'sb.metric("x", 2) sb.metric("y", 1)', 1),
        ('sb.metric("x", 1) sb.metric("y", 2)', 'sb.metric("x", 1)', 1),
        ("local x = 1", "local x = 1", 0),
    ],
)
def test_two_traces_need_all_their_metrics_to_agree(samebits, scenario, a, b, status):
    for name, source in (("a", a), ("b", b)):
        samebits.run("--trace", name, scenario(source, "train.lua"))
    samebits("diff", "a", "b", status=status)


def test_entropy_is_pinned_and_timings_are_left_out(samebits, scenario):
    source = "import random, time\nstart = time.time()\nx = random.random() * 2\nprint(x, time.time() - start)\n"
    scenario(source, "a.py")
    scenario("# moved\n" + source, "b.py")
    report = samebits.json("diff", "a.py", "b.py", status=0)
    assert sum("pinned" in note or "Timings" in note for note in report["notes"]) == 3
    scenario(source.replace("* 2", "* 3"), "b.py")
    assert samebits.json("diff", "--command", "python3 a.py", "--command", "python3 b.py", status=1)["causes"]


def test_a_side_that_disagrees_with_itself_or_fails_is_incomplete(samebits, scenario):
    scenario("print(0.5)\n", "a.py")
    scenario("print(int.from_bytes(open('/dev/urandom', 'rb').read(6), 'little') / 7)\n", "b.py")
    report = samebits.json("diff", "a.py", "b.py", status=3)
    assert "B does not agree with itself" in report["not_checked"][0]["why"]
    scenario("raise ValueError('no data')\n", "b.py")
    assert "no data" in samebits.json("diff", "a.py", "b.py", status=3)["not_checked"][0]["why"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["a.lua"], "diff takes two"),
        (["a.lua", "missing.lua"], "missing.lua"),
        (["a.ipynb", "a.ipynb"], "a.ipynb: No such file"),
        (["--command", "true", "a.lua"], "either --command or targets"),
        (["--python", "a", "--python", "b", "a.lua"], "need a Python script"),
        (["--rev", "nowhere", "a.lua"], "'nowhere' names no commit"),
        (["--rev", "HEAD", "a.lua"], "git does not track this file"),
    ],
)
def test_bad_usage_is_explained(samebits, scenario, git, arguments, complaint):
    git("commit", "--quiet", "--allow-empty", "-m", "Start")
    scenario(TRAINING, "a.lua")
    assert complaint in samebits("diff", *arguments, status=2).stderr
