"""Which runs an audit of a scenario makes."""

SMALL = 'for _ in sb.steps(3) do sb.metric("x", sb.random.uniform({ 4 }) + 1) end'
CHECKPOINTED = """
    local w = sb.variable("w", sb.zeros({ 2 }))
    local m = sb.variable("m", sb.zeros({ 2 }))
    local checkpoint = sb.checkpoint("state", { %s })
    %s
    for _ in sb.steps(6) do
      m:assign(0.5 * m + sb.random.uniform({ 2 }))
      w:assign(w + m)
      sb.metric("w", w)
      checkpoint:save()
    end
"""
RESTORE = "checkpoint:restore()"


def cell(run):
    return run["mode"], run["device"], run["threads"]


def gaps(report):
    return " ".join(f"{gap['what']}: {gap['why']}" for gap in report["not_checked"])


def test_each_run_differs_from_its_reference_in_one_factor(samebits, scenario):
    runs = samebits.audit(scenario(SMALL), "--require", "opencl", status=0)["runs"]
    assert (runs[0]["factor"], cell(runs[0])) == ("baseline", ("graph", "cpu", 2))
    cells = [cell(run) for run in runs]
    assert cells.count(("graph", "cpu", 1)) == 1
    for mode in ("graph", "eager"):
        assert cells.count((mode, "cpu", 2)) == cells.count((mode, "opencl:0", 2)) == 2
    for run in runs[1:]:
        changed = [name for name in ("mode", "device", "threads") if run[name] != runs[run["reference"]][name]]
        assert changed == ([] if run["factor"] == "rerun" else [run["factor"]])


def test_vary_limits_the_plan_and_the_report_says_so(samebits, scenario):
    result = samebits.audit(scenario(SMALL), "--vary", "threads,hash-seed", status=0)
    assert [run["factor"] for run in result["runs"]] == ["baseline", "threads"]
    assert "left out by --vary" in gaps(result)
    assert "hash-seed: this factor applies only to Python programs" in gaps(result)


def test_a_missing_device_is_incomplete_only_when_asked_for(samebits, scenario, no_opencl):
    path = scenario(SMALL)
    report = samebits.audit(path, env=no_opencl, status=0)
    assert {run["device"] for run in report["runs"]} == {"cpu"}
    assert "No OpenCL device" in gaps(report)
    assert samebits.audit(path, "--require", "opencl", env=no_opencl, status=3)["verdict"] == "incomplete"
    assert samebits.run(path, "--device", "opencl:99", status=3)["digest"] is None


def test_resume_restores_in_a_second_process(samebits, scenario):
    whole = samebits.audit(scenario(CHECKPOINTED % ("w, m", RESTORE)), "--vary", "resume", status=0)
    assert ([run["factor"] for run in whole["runs"]], whole["findings"]) == (["baseline", "resume"], [])
    partial = samebits.audit(scenario(CHECKPOINTED % ("w", RESTORE)), "--vary", "resume", status=1)
    assert [finding["rule"] for finding in partial["findings"]] == ["resume-divergence"]


def test_resume_is_not_checked_where_it_cannot_be(samebits, scenario):
    assert "never restores" in gaps(samebits.audit(scenario(CHECKPOINTED % ("w", "")), "--vary", "resume", status=0))
    path = scenario(CHECKPOINTED % ("w", RESTORE))
    assert "nothing to resume" in gaps(samebits.audit(path, "--vary", "resume", "--max-steps", 1, status=0))


def test_run_continues_from_its_checkpoints(samebits, scenario):
    path = scenario(CHECKPOINTED % ("w, m", RESTORE))
    first = samebits.metrics(path, "--checkpoints", "kept", "--max-steps", 2)["w"]
    assert first + samebits.metrics(path, "--checkpoints", "kept")["w"] == samebits.metrics(path)["w"]


def test_a_replay_probes_the_op_at_which_runs_part(samebits, scenario):
    # Ops are probed at their 1st, 2nd, 4th and 16th execution, and without values: only a replay can give these.
    path = scenario("""
        local x = sb.random.normal({ 1 << 19 }); x = sb.concatenate({ x + 1000, x - 1000 }) -- halves that cancel
        for step in sb.steps(12) do
          local total = sb.sum(x * (step == 9 and 1 or 0))
          sb.metric("total", total)
        end
    """)
    (finding,) = samebits.audit(path, "--vary", "threads", status=0)["findings"]
    assert (finding["rule"], finding["step"], finding["location"]["line"]) == ("nondeterministic-reduction", 9, 3)
    totals = [samebits.metrics(path, "--threads", threads)["total"][9][0] for threads in (2, 1)]
    assert finding["evidence"]["values"] == totals


def test_a_shorter_recording_is_no_fault(samebits, scenario):
    path = scenario(SMALL)
    samebits("run", path, "--trace", "whole", status=0)
    samebits("run", path, "--trace", "short", "--max-steps", "2", status=0)
    report = samebits.json("diff", "whole", "short", status=1)
    assert (report["differing_settings"], report["findings"]) == (["max-steps: unset, 2"], [])
    samebits("audit", "whole", "short", status=0)


def test_a_script_error_is_reported_once(samebits, scenario):
    report = samebits.audit(scenario("error('no good')"), status=2)
    assert report["error"]["message"] == "no good"
    assert "no good" not in gaps(report)


def test_a_script_without_results_is_said_to_have_none(samebits, scenario):
    assert "no metric and no variable" in gaps(samebits.audit(scenario("-- to do"), "--vary", "rerun", status=0))
    assert "no metric" not in gaps(samebits.audit(scenario(SMALL), "--vary", "none", status=0))
