"""Each kind of advice of resume-divergence, for a planted fault: applied to the program, it gives a clean audit."""

import pytest
from tests.frameworks.conftest import PROGRAMS
from tests.frameworks.verdicts import alarms, assert_clean

IN_PROCESS = ["--vary", "none", "train.py"]
STOPPED = ["--vary", "resume", "--resume-at", 5, "--", "python", "train.py", "{run_dir}"]
MODES = {"in-process": IN_PROCESS, "stopped": STOPPED}

RESTORE_RNG = 'torch.set_rng_state(state["rng"])'
RESTORE_NETWORK = 'network.load_state_dict(state["network"])'
AVERAGE = {
    "# make": "average = {name: p.detach().clone() for name, p in network.named_parameters()}",
    "# after": "average = {name: average[name].lerp(p.detach(), 0.1) for name, p in network.named_parameters()}",
    "# end": "print(sum(tensor.sum().item() for tensor in average.values()))",
}
AVERAGED_MODEL = {
    "# make": "averaged = torch.optim.swa_utils.AveragedModel(network)",
    "# after": "averaged.update_parameters(network)",
}


def scheduled(scheduler):
    return {"# make": f"schedule = torch.optim.lr_scheduler.{scheduler}", "# after": "schedule.step()"}


# The edits that plant each fault, and the state that the finding must name.
LEFT_OUT = {
    "average": (AVERAGE, "average"),
    "averaged model": (AVERAGED_MODEL, "averaged"),
    "optimizer": ({'optimizer.load_state_dict(state["optimizer"])': "pass"}, "optimizer state"),
    "generator": ({RESTORE_RNG: "pass", '"rng": torch.get_rng_state(),': ""}, "generator"),
    "generator not restored": ({RESTORE_RNG: "pass"}, "generator"),
    "generator object": (
        {
            "# make": "import numpy; noise = numpy.random.default_rng(0)",
            "# before": "x = toy.data()[0] + torch.tensor(noise.random(8)).float()",
        },
        "",
    ),
    "schedule": (scheduled("StepLR(optimizer, 3)"), "schedule"),
    "schedule by a function": (scheduled("LambdaLR(optimizer, lambda step: 1 / (1 + step))"), "schedule"),
    "buffers": (
        {
            '"network": network.state_dict()': '"network": dict(network.named_parameters())',
            RESTORE_NETWORK: 'network.load_state_dict(state["network"], strict=False)',
        },
        "buffers",
    ),
    "non-persistent buffer": (
        {
            "# make": 'network.register_buffer("scale", torch.ones(8), persistent=False)',
            "# before": "x = toy.data()[0] * network.scale.mul_(0.9)",
        },
        "non-persistent buffers",
    ),
    "nothing restored": (
        {RESTORE_NETWORK: 'network.load_state_dict({"model": state["network"]}, strict=False)'},
        "weights",
    ),
}
QUICK = {("average", "in-process")}


@pytest.fixture
def edited(program, tmp_path):
    """Writes the program with these replacements, and gives its lines. A comment stays, after what is put there."""
    program("jobs.py")

    def write(*edits):
        source = (PROGRAMS / "jobs.py").read_text()
        for old, new in (pair for edit in edits for pair in edit.items()):
            (line,) = (line for line in source.splitlines() if old in line)
            indent = line[: -len(line.lstrip())]
            source = source.replace(old, f"{new}\n{indent}{old}" if old.startswith("#") else new)
        (tmp_path / "train.py").write_text(source)
        return source.splitlines()

    return write


def only_finding(samebits, arguments):
    (finding,) = alarms(samebits.audit(*arguments))
    assert finding["rule"] == "resume-divergence"
    assert '[""]' not in finding["fix"]
    return finding


def cases():
    for fault in LEFT_OUT:
        for mode in MODES:
            yield pytest.param(fault, mode, marks=() if (fault, mode) in QUICK else pytest.mark.slow)


@pytest.mark.parametrize(("fault", "mode"), list(cases()))
def test_the_advised_code_repairs_the_program(samebits, edited, fault, mode):
    edits, name = LEFT_OUT[fault]
    edited(edits)
    finding = only_finding(samebits, MODES[mode])
    evidence = finding["evidence"]
    assert name in evidence["left_out"][0]
    assert all(code in finding["fix"] for code in evidence["save"] + evidence["restore"])
    edited(
        edits, {"# save": "".join(code + "," for code in evidence["save"]), "# restore": "; ".join(evidence["restore"])}
    )
    assert_clean(samebits.audit(*MODES[mode]))


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_a_draw_after_the_restore_is_named(samebits, edited, mode):
    lines = edited({"# restore": "nn.Linear(2, 2)"})
    finding = only_finding(samebits, MODES[mode])
    assert lines[finding["location"]["line"] - 1].strip() == "nn.Linear(2, 2)"
    assert finding["fix"].startswith(f"Restore the generator after line {finding['location']['line']}")
    edited({RESTORE_RNG: "pass", "# restore": f"nn.Linear(2, 2); {RESTORE_RNG}"})
    assert_clean(samebits.audit(*MODES[mode]))


@pytest.mark.slow
def test_a_draw_after_the_save_is_named(samebits, edited):
    lines = edited({"# last": "torch.rand(4)"})
    finding = only_finding(samebits, STOPPED)
    assert lines[finding["location"]["line"] - 1].strip() == "torch.rand(4)"
    assert finding["fix"].startswith("Save the checkpoint after line")
    edited({"# after": "torch.rand(4)"})
    assert_clean(samebits.audit(*STOPPED))


@pytest.mark.slow
def test_a_save_before_the_schedule_steps_is_named(samebits, edited):
    made = scheduled("ExponentialLR(optimizer, 0.9)")["# make"]
    kept = {"# make": made, "# save": '"s": schedule.state_dict()', "# restore": 'schedule.load_state_dict(state["s"])'}
    edited(kept, {"# last": "schedule.step()"})
    assert only_finding(samebits, STOPPED)["fix"].endswith("to the very end of the step.")
    edited(kept, {"# after": "schedule.step()"})
    assert_clean(samebits.audit(*STOPPED))


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_slots_that_go_to_other_parameters_blame_the_optimizer(samebits, edited, mode):
    made = "torch.optim.SGD(network.parameters(),"
    # The order of a set cannot be chosen, so the resumed job swaps two layers of one shape.
    order = "((3, 1, 0, 4) if os.path.exists(path) else (0, 1, 3, 4))"
    swapped = f"torch.optim.SGD([p for n in {order} for p in network[n].parameters()],"
    lines = edited({made: swapped})
    finding = only_finding(samebits, MODES[mode])
    assert "torch.optim.SGD" in lines[finding["location"]["line"] - 1]
    assert "went to other parameters" in finding["message"] and "for p in model.parameters()" in finding["fix"]
    edited({made: "torch.optim.SGD([p for p in network.parameters()],"})
    assert_clean(samebits.audit(*MODES[mode]))


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_a_rate_set_by_hand_must_follow_the_restored_count(samebits, edited, mode):
    edited({"# before": 'optimizer.param_groups[0]["lr"] = 0.1 / (1 + step - done)'})
    assert only_finding(samebits, MODES[mode])["fix"].startswith("Compute the rate from the")
    edited({"# before": 'optimizer.param_groups[0]["lr"] = 0.1 / (1 + step)'})
    assert_clean(samebits.audit(*MODES[mode]))


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_state_that_need_not_be_saved_raises_nothing(samebits, edited, mode):
    harmless = {
        "# before": "previous = [p.detach().clone() for p in network.parameters()]",
        "# last": "import copy; best = copy.deepcopy(network)",
    }
    edited(scheduled("ExponentialLR(optimizer, 0.9)"), harmless)
    assert_clean(samebits.audit(*MODES[mode]))
