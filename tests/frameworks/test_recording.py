"""What the recorder promises the program, and what the runner does with it."""

import json
import subprocess
import sys

import pytest
from tests.frameworks.verdicts import alarms, assert_clean, assert_located


@pytest.fixture
def script(scenario):
    return lambda source: scenario(source, "train.py").name


def events(samebits, trace, kind):
    records = map(json.loads, samebits("show", "--format", "json", trace, status=0).stdout.splitlines())
    return [record for record in records if record["event"] == kind]


def test_generators_give_the_values_that_they_give_unrecorded(samebits, script, tmp_path):
    name = script("""
        import copy, os, pickle, random
        import numpy as np

        random.seed(1)
        np.random.seed(2)
        generators = [np.random.default_rng(3), np.random.RandomState(4), random.Random(5)]
        generators += [*copy.deepcopy(generators), *pickle.loads(pickle.dumps(generators))]
        print([generator.random() for generator in generators], [type(generator) for generator in generators])
        print(random.gauss(0, 1), random.sample(range(9), 3), np.random.choice(9, 3), np.random.randn())
        print([pickle.loads(pickle.dumps(function)).__name__ for function in (np.random.rand, os.listdir, open)])
    """)
    plain = subprocess.run([sys.executable, name], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert plain.stdout in samebits("run", name, status=0).stdout


def test_a_generator_whose_seed_was_not_seen_is_not_checked(samebits, script):
    name = script("""
        import numpy as np

        np.random.set_bit_generator(np.random.PCG64())
        print(np.random.rand())
    """)
    report = samebits.audit("--vary", "none", name)
    assert "the seeds of some NumPy generators" in [gap["what"] for gap in report["not_checked"]]


def test_the_users_own_sitecustomize_still_runs(samebits, scenario, script):
    own = scenario("import builtins\nbuiltins.GREETING = 'customized'", "site/sitecustomize.py")
    result = samebits("run", script("print(GREETING)"), env={"PYTHONPATH": str(own.parent)}, status=0)
    assert "customized" in result.stdout


def test_a_program_marks_its_own_steps_and_metrics(samebits, script):
    name = script("""
        import numpy as np
        import samebits

        for step in range(1000):
            samebits.metric("square", np.float32(step) ** 2)
            with samebits.evaluation():
                np.random.default_rng(0).normal(size=8)
            samebits.step()
    """)
    assert samebits.metrics("--max-steps", 3, name) == {"square": [[0], [1], [4]]}
    assert_clean(samebits.audit("--max-steps", 3, name, status=0))


def test_a_crash_shows_its_line_and_its_last_output(samebits, script):
    result = samebits("audit", script("print('last words')\nraise KeyError('lost')"), status=3)
    assert "train.py:2: KeyError" in result.stdout
    assert (result.stdout + result.stderr).count("last words") == 1


@pytest.mark.parametrize("command", [["true"], ["python", "-I", "-c", "pass"]])
def test_a_command_that_records_nothing_is_incomplete(samebits, command):
    assert samebits.audit("--", *command, status=3)["verdict"] == "incomplete"


UNSEEDED = "import random\nprint(sum(random.random() for _ in range(5)))"


def test_code_given_on_the_command_line_is_the_users(samebits):
    (finding,) = samebits.audit("--vary", "rerun", "--", "python", "-c", UNSEEDED, status=1)["findings"]
    assert (finding["rule"], finding["location"]["line"]) == ("unseeded-rng", 2)


def test_an_installed_package_run_as_a_module_is_the_users(samebits, scenario):
    main = scenario(UNSEEDED, "site-packages/trainer/__main__.py")
    command = ["--", "python", "-u", "-m", "trainer", "--epochs", "1"]
    report = samebits.audit("--vary", "rerun", *command, env={"PYTHONPATH": str(main.parents[1])}, status=1)
    assert report["findings"][0]["location"] == {"file": "site-packages/trainer/__main__.py", "line": 2}


def test_a_program_without_results_is_said_to_have_none(samebits, script):
    report = samebits.audit("--vary", "rerun", script("import random\nrandom.seed(0)\nrandom.random()"))
    assert (report["coverage"]["draws"], report["coverage"]["results"]) == (1, 0)


def test_a_silent_program_is_known_by_the_arrays_that_it_leaves(samebits, script):
    report = samebits.audit("--vary", "rerun", script("import numpy as np\nweights = np.random.rand(8)"), status=1)
    assert_located(report, ["unseeded-rng"], [2])


def test_diff_names_the_line_where_two_runs_part(samebits, script):
    name = script("import numpy as np\nnoise = np.random.rand(8)\nprint(noise.mean())")
    for trace in "ab":
        samebits.run("--trace", trace, name)
    assert "train.py:2" in samebits("diff", "a", "b", status=1).stdout


def test_recordings_with_another_seed_are_other_experiments(samebits, script):
    name = script("import os, random\nprint(random.Random(os.environ['SAMEBITS_SEED']).random())")
    for trace, seed in (("a", 1), ("b", 2), ("c", 1)):
        samebits.run("--seed", seed, "--trace", trace, name)
    targets = json.loads(samebits("audit", "--format", "json", "a", "b", "c", status=0).stdout)["targets"]
    assert [[run["factor"] for run in target["runs"]] for target in targets] == [["baseline", "rerun"], ["baseline"]]
    assert "seed: 1, 2" in samebits("diff", "a", "b", status=1).stdout


def test_a_printed_difference_is_a_timing_only_if_the_clock_explains_it(samebits, script):
    name = script("import os\nprint(int.from_bytes(os.urandom(6), 'big') / 7)")
    assert_located(samebits.audit("--vary", "rerun", name, status=1), ["unseeded-rng"], [2])
    name = script("import time\ndef show(seconds):\n    print(seconds)\nshow(time.perf_counter())")
    report = samebits.audit("--vary", "rerun", name, status=0)
    assert_clean(report)
    assert report["runs"][-1]["factor"] == "clock"


def test_threads_may_print_their_results_in_any_order(samebits, script):
    name = script("""
        import os, threading

        turns = [threading.Event(), threading.Event()]

        def work(index):
            turns[index].wait()
            print(index + 0.5)
            turns[1 - index].set()

        for index in range(2):
            threading.Thread(target=work, args=(index,)).start()
        turns[int(os.environ["PYTHONHASHSEED"]) % 2].set()
    """)
    report = samebits.audit("--vary", "hash-seed", name, status=0)
    assert_clean(report)
    assert report["runs"][0]["digest"] == report["runs"][1]["digest"] != ""


def test_max_steps_ends_an_endless_job_and_its_workers(samebits, program, script):
    program("toy.py")
    name = script("""
        import itertools
        import torch, toy

        class Endless(torch.utils.data.IterableDataset):
            def __iter__(self):
                return itertools.cycle(zip(*toy.data()))

        torch.manual_seed(0)
        network, optimizer = toy.model(dropout=0.1)
        for x, y in torch.utils.data.DataLoader(Endless(), 8, num_workers=2):
            toy.step(network, optimizer, x, y)
    """)
    full = samebits.run("--max-steps", 3, "--timeout", 120, "--trace", "ops", name)
    light = samebits.run("--max-steps", 3, "--timeout", 120, "--trace", "draws", "--record", "draws", name)
    assert full["digest"] == light["digest"]
    assert len(events(samebits, "ops", "write")) == 3 * 4
    assert {batch["worker"] for batch in events(samebits, "draws", "batch")} == {0, 1}
    assert len(events(samebits, "draws", "draw")) == len(events(samebits, "ops", "draw")) > 4
    assert not events(samebits, "draws", "op")
    assert any(site["backward"] and site["forward_op"] == "addmm" for site in events(samebits, "ops", "site"))


def test_a_result_that_recording_changes_is_reported(samebits, script):
    name = script("""
        import torch

        torch.manual_seed(0)
        weights = torch.nn.Parameter(1 + torch.rand(64, 16) / 4)
        optimizer = torch.optim.SGD([weights], lr=0.1)
        (weights.prod(1).sum() + weights.cumprod(1).sum()).backward()  # their gradients take another path under a mode
        optimizer.step()
    """)
    report = samebits.audit("--vary", "recording", name, status=0)
    changed = report["runs"][0]["digest"] != report["runs"][1]["digest"]
    assert ("recording changed" in json.dumps(report["not_checked"])) == changed


RESUME = ["--vary", "resume", "--resume-at", 5, "--", "python", "train.py", "{run_dir}"]


def test_resume_names_the_state_left_out(samebits, program):
    rules, lines = program("resumable.py", planted=True)
    report = samebits.audit(*RESUME, status=1)
    assert_located(report, rules, lines, most=1)
    assert alarms(report)[0]["evidence"]["left_out"] == ["optimizer state"]


@pytest.mark.slow
def test_resume_names_weights_that_do_not_come_back(samebits, program, tmp_path):
    program("resumable.py")
    file = tmp_path / "train.py"
    file.write_text(file.read_text().replace('state["network"])', "{}, strict=False)"))
    (finding,) = alarms(samebits.audit(*RESUME, status=1))
    assert (finding["rule"], finding["evidence"]["left_out"]) == ("resume-divergence", ["weights"])


def test_resume_by_a_supplied_command_passes(samebits, program):
    program("resumable.py")
    report = samebits.audit("--resume-command", "python train.py {run_dir}", *RESUME, status=0)
    assert_clean(report)
    assert "resume" not in [gap["what"] for gap in report["not_checked"]]


def test_a_draws_address_is_its_generators_whole_state_and_nothing_else(samebits, script):
    """The second normal number and the second float32 take only the value that the first one kept."""
    name = script("""
        import random
        import numpy as np
        import torch

        for junk in range(2):
            torch.manual_seed(5)
            generator, legacy, plain = np.random.default_rng(5), np.random.RandomState(5), random.Random(5)
            for _ in range(3):
                torch.randn(1), generator.random(dtype=np.float32), legacy.random(), plain.random()
    """)
    samebits.run("--trace", "trace", name)
    draws = [draw for draw in events(samebits, "trace/main.sbtrace", "draw") if draw["location"]["line"] == 9]
    streams = [draw["address"]["stream"] for draw in draws]
    assert len(set(streams[:12])) == 12
    assert streams[:12] == streams[12:]
