"""The command line: usage, exit statuses, formats and output files."""

import contextlib
import json
import math
import os
import pty
import struct
import subprocess

import pytest

CLEAN = """
    local params = sb.scenario { seed = 1, numerics = "reproducible", params = { scale = 1.0 } }
    for step in sb.steps(4) do
      print("said " .. step)
      sb.metric("noise", params.scale * sb.random.uniform({ 2 }))
    end
"""
REUSE = """
    for step in sb.steps(3) do
      local key = sb.key(7):fold(step)
      local x = sb.random.uniform({ 32 }, { key = key })
      local y = sb.random.normal({ 32 }, { key = key })%s
      sb.metric("sum", sb.sum(x + y))
    end
"""
ONE_RUN = ("--vary", "none")


@pytest.mark.parametrize("command", ["audit", "run", "diff", "show", "explain", "devices"])
def test_each_command_has_help(samebits, command):
    assert f"  {command} " in samebits("--help", status=0).stdout
    assert samebits(command, "--help", status=0).stdout.startswith(f"Usage: samebits {command}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("adit", "did you mean 'audit'?"),
        ("--verison", "did you mean '--version'?"),
        ("audit --fromat=json a.lua", "did you mean '--format'?"),
        ("audit --fail a.lua", "did you mean '--fail-on'?"),
        ("audit --vary rerun,thread a.lua", "did you mean 'threads'?"),
        ("audit --require cuda a.lua", "unknown device 'cuda'"),
        ("audit", "no target"),
        ("audit --", "no command"),
        ("audit a.lua -- python3", "either targets or a command"),
        ("audit missing.lua", "missing.lua: No such file"),
        ("audit .", "holds no .lua scenario"),
        ("audit --output nowhere/report.json a.lua", "cannot write the report"),
        ("run --threads 0 a.lua", "--threads: 0 is too small"),
        ("run --seed 1.5 a.lua", "not a whole number"),
        ("run --seed 1 --seed 2 a.lua", "given twice"),
        ("run --timeout nan a.lua", "not a positive number"),
        ("run --param lr a.lua", "not NAME=VALUE"),
        ("run --mode", "missing"),
        ("run -- no-such-command", "could not be started"),
        ("diff a", "diff takes two"),
        ("explain seed-resue", "did you mean 'seed-reuse'?"),
    ],
)
def test_bad_usage_exits_2_and_says_why(samebits, arguments, message):
    result = samebits(*arguments.split(), status=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_run_passes_output_through_in_text_only(samebits, scenario):
    path = scenario(CLEAN)
    digest = samebits.run(path)["digest"]
    text = samebits("run", path, status=0).stdout
    assert text.startswith("said 0\n")
    assert text.endswith(f"digest {digest}\n")
    assert "said 3" in samebits("run", "--format", "json", path).stderr


def test_run_follows_its_options(samebits, scenario):
    path = scenario(CLEAN)
    plain = samebits.metrics(path)["noise"]
    assert samebits.metrics(path, "--max-steps", 2, "--mode", "eager", "--threads", 1)["noise"] == plain[:2]
    assert samebits.metrics(path, "--param", "scale=2")["noise"][0] == [2 * value for value in plain[0]]
    assert samebits.metrics(path, "--seed", -2)["noise"] != plain


def test_values_round_trip_in_valid_json(samebits, scenario):
    metrics = samebits.metrics(
        scenario("""
            sb.metric("floats", sb.tensor({ 0.1, 1e-45, -0.0 }))
            sb.metric("special", sb.tensor({ 0, 1, -1 }) / sb.zeros({ 3 }))
            sb.metric("large\\255", sb.tensor({ math.maxinteger }, { dtype = "int64" }))
        """)
    )
    assert metrics["floats"] == [list(struct.unpack("3f", struct.pack("3f", 0.1, 1e-45, 0)))]
    assert math.copysign(1, metrics["floats"][0][2]) == -1
    assert metrics["special"] == [["NaN", "Infinity", "-Infinity"]]
    assert metrics["large\ufffd"] == [[2**63 - 1]]


@pytest.mark.parametrize("command", ["run", "audit"])
def test_a_scenarios_own_error_exits_2_with_its_line(samebits, scenario, command):
    scenario("local x = sb.ones({ 2, 3 })\nsb.matmul(x, x)\n", "bad.lua")
    assert "bad.lua:2: " in samebits(command, "bad.lua", status=2).stderr


def test_a_finding_shows_its_source_and_exits_1(samebits, scenario):
    scenario(REUSE % "", "reuse.lua")
    text = samebits("audit", "reuse.lua", *ONE_RUN, status=1).stdout
    assert text.startswith("reuse.lua:4: error: seed-reuse\n        4 | local y = ")
    assert "3 | local x = " in text
    assert text.endswith("reuse.lua: 1 error\n")


def test_an_allowed_finding_is_a_note_that_fail_on_can_catch(samebits, scenario):
    path = scenario(REUSE % " -- samebits: allow seed-reuse")
    report = samebits.audit(path, *ONE_RUN, status=0)
    assert (report["verdict"], [finding["severity"] for finding in report["findings"]]) == ("clean", ["note"])
    assert samebits.audit(path, *ONE_RUN, "--fail-on", "note", status=1)["verdict"] == "findings"


def test_a_bad_target_does_not_lose_the_others(samebits, scenario):
    scenario(CLEAN, "all/b é/clean.LUA")
    scenario("for", "all/a.lua")
    scenario(REUSE % "", "all/c.lua")
    scenario("for", "all/.hidden/d.lua")
    targets = samebits.json("audit", "all", "missing.py", *ONE_RUN, status=2)["targets"]
    assert [(target["target"], target["verdict"], "error" in target) for target in targets] == [
        ("all/a.lua", "incomplete", True),
        ("all/b é/clean.LUA", "clean", False),
        ("all/c.lua", "findings", False),
        ("missing.py", "incomplete", True),
    ]


def test_output_replaces_a_report_but_no_script(samebits, scenario, tmp_path):
    path = scenario(CLEAN)
    report = tmp_path / "report.json"
    report.write_text("old")
    assert samebits("audit", path, *ONE_RUN, "--format", "json", "--output", report, status=0).stdout == ""
    assert json.loads(report.read_text())["targets"][0]["verdict"] == "clean"
    assert sorted(tmp_path.iterdir()) == [report, path]
    assert "will not replace" in samebits("audit", "--output", path, path, status=2).stderr
    assert "No space left" in samebits("explain", "--output", "/dev/full", status=2).stderr


def test_colour_and_progress_appear_on_a_terminal_only(samebits, scenario):
    arguments = ["audit", scenario(REUSE % ""), *ONE_RUN]
    piped = samebits(*arguments, status=1)
    assert "\x1b" not in piped.stdout
    assert piped.stderr == ""

    controller, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    shown = b""
    with subprocess.Popen([samebits.binary, *arguments], stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        with contextlib.suppress(OSError):  # how a terminal reports its end
            while chunk := os.read(controller, 4096):
                shown += chunk
    os.close(controller)
    assert b"\x1b[1;31merror" in shown
    assert b"checking the traces" in shown


def test_explain_has_a_manual_for_each_rule(samebits):
    rules = samebits.json("explain", status=0)["rules"]
    assert {"repeated-sample", "seed-reuse"} <= {rule["rule"] for rule in rules}
    for rule in rules:
        assert rule["summary"] in samebits("explain", rule["rule"], status=0).stdout


def test_devices_lists_ops_and_types(samebits, no_opencl):
    devices = samebits.json("devices", status=0)["devices"]
    assert [device["id"] for device in devices[:2]] == ["cpu", "opencl:0"]
    assert "float32" in devices[1]["ops"]["matmul"]
    assert "int32" not in devices[0]["ops"]["exp"]
    assert "No OpenCL device" in samebits("devices", env=no_opencl, status=0).stdout


def record(samebits, path, folder, *options):
    samebits.run(path, "--trace", folder, *options)
    return folder


def test_show_prints_events_as_text_and_json_lines(samebits, scenario):
    trace = record(samebits, scenario(CLEAN).name, "trace")
    events = [json.loads(line) for line in samebits("show", trace, "--format", "json", status=0).stdout.splitlines()]
    assert (events[0]["event"], events[-1]["event"]) == ("header", "end")
    draws = [(event["step"], event["location"]["line"]) for event in events if event["event"] == "draw"]
    assert draws == [(step, 4) for step in range(4)]
    (line,) = samebits("show", trace, "--event", "draw", "--step", 2, status=0).stdout.splitlines()
    assert "uniform at scenario.lua:4" in line


def test_diff_names_the_step_and_line_where_runs_part(samebits, scenario):
    path = scenario(CLEAN)
    first, second = record(samebits, path, "a"), record(samebits, path, "b")
    assert samebits.json("diff", first, second, status=0)["verdict"] == "same"
    record(samebits, path, second, "--seed", 5)
    report = samebits.json("diff", first, second, status=1)
    assert (report["verdict"], report["step"], report["location"]["line"]) == ("different", 0, 4)
    assert "seed" in samebits("diff", first, second, status=1).stdout


def test_recorded_runs_are_audited_and_compared(samebits, scenario):
    path = scenario(REUSE % "")
    traces = record(samebits, path, "a"), record(samebits, path, "b", "--mode", "eager")
    report = samebits.audit(*traces, status=1)
    assert [run["factor"] for run in report["runs"]] == ["baseline", "mode"]
    assert [finding["rule"] for finding in report["findings"]] == ["seed-reuse"]


def test_a_cut_trace_is_incomplete_and_a_newer_one_refused(samebits, scenario, tmp_path):
    (whole,) = (tmp_path / record(samebits, scenario(CLEAN), "trace")).iterdir()
    damaged = tmp_path / "copy.sbtrace"
    damaged.write_bytes(whole.read_bytes()[:-5])
    assert "step 2" in samebits("show", damaged, status=3).stdout
    assert samebits.audit(damaged, status=3)["verdict"] == "incomplete"
    assert samebits.json("diff", whole, damaged, status=3)["verdict"] == "incomplete"

    damaged.write_bytes(whole.read_bytes()[:8] + struct.pack("<I", 7))
    for arguments in (["show"], ["audit"], ["diff", whole]):
        assert "version 7" in samebits(*arguments, damaged, status=2).stderr
