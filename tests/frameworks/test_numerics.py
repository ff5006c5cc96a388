"""Reproducible numerics for PyTorch: one result on every machine, and a word about whatever is not covered."""

import json
import os
import re
import subprocess
import sys
import textwrap
from importlib.metadata import version
from pathlib import Path

import pytest
from tests.frameworks.conftest import PROGRAMS, TORCHRUN

NUMERICS = PROGRAMS / "numerics"
REPRODUCIBLE = ("--numerics", "reproducible")
MACHINES = [
    {"OMP_NUM_THREADS": "1"},
    {"OMP_NUM_THREADS": "2"},
    {
        "OMP_NUM_THREADS": "1",
        "ATEN_CPU_CAPABILITY": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    },
    {"OMP_NUM_THREADS": "3", "ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41", "MKL_CBWR": "COMPATIBLE"},
]
MACHINES = [{"OMP_WAIT_POLICY": "passive", **machine} for machine in MACHINES]
EACH_MACHINE = [*(pytest.param(machine, marks=pytest.mark.slow) for machine in MACHINES[:-1]), MACHINES[-1]]
VOIDED = re.compile(r"^samebits: (\S+):(\d+): (.*) voids the promise", re.MULTILINE)
GRADIENTS_THAT_PYTORCH_CHANGED = {"log10", "fmax", "fmin", "clamp_min", "clamp_max"}

# Where an OpInfo sample falls outside the test's bounds, and why that is no fault.
EXCUSED = {
    "sort": "PyTorch's unstable sort orders ties otherwise",
    "argsort": "likewise",
    "randint_like": "PyTorch draws in the order of memory",
    "inner": "PyTorch composes it by the strides",
    "nn.functional.scaled_dot_product_attention": "PyTorch picks the fused or the composed gradient by the strides",
    "nn.functional.hardsigmoid": "PyTorch's float64 gradient has float32's 1/6",
    "polygamma": "PyTorch's float64 series ends sooner, and it is finite at poles",
    "special.polygamma": "likewise",
    "digamma": "likewise, for its gradient",
    "cov": "the variance of one sample, where terms cancel",
    "native_layer_norm": "the gradient of a row of one element, where terms cancel",
    "signal.windows": "their ends, where terms cancel",
}


@pytest.fixture
def unrecorded(samebits, root):
    """Runs a program that calls samebits.reproducible() itself, without the command."""

    def run(*arguments, env=None):
        library = samebits.binary.parent / "python/native/libsamebits_recorder.so"
        path = os.pathsep.join(filter(None, [str(root / "python"), os.environ.get("PYTHONPATH")]))
        env = {**os.environ, "PYTHONPATH": path, "SAMEBITS_LIBRARY": str(library), **(env or {})}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=samebits.folder, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done

    return run


def write(samebits, source):
    (samebits.folder / "train.py").write_text(textwrap.dedent(source).lstrip("\n"))
    return "train.py"


def pinned(section):
    return json.loads((Path(__file__).parent / "composed_vectors.json").read_text())[section]


@pytest.mark.parametrize("machine", EACH_MACHINE)
def test_composed_and_exact_ops_keep_their_bits(unrecorded, machine):
    done = unrecorded(NUMERICS / "vectors.py", env=machine)
    assert VOIDED.findall(done.stderr) == []
    found, expected = json.loads(done.stdout), pinned("ops")
    assert found.keys() == expected.keys()
    changed = {name for name in found if found[name] != expected[name]}
    assert changed <= (set() if version("torch").startswith("2.10.") else GRADIENTS_THAT_PYTORCH_CHANGED)


@pytest.mark.parametrize("machine", EACH_MACHINE)
def test_models_keep_their_bits_and_rows_ignore_their_batch(samebits, machine):
    expected = pinned("models")
    done = samebits(
        "run", *REPRODUCIBLE, "--", "python", NUMERICS / "architectures.py", *expected, env=machine, status=0
    )
    assert VOIDED.findall(done.stderr) == []
    assert done.stdout.splitlines()[:-1] == [f"{name} {bits} invariant" for name, bits in expected.items()]


@pytest.mark.slow
def test_language_models_decode_and_pad_with_the_same_bits_on_every_machine(samebits):
    command = ["--", "python", NUMERICS / "architectures.py", "llama", "gpt2", "bert", "t5"]
    runs = [samebits("run", *REPRODUCIBLE, *command, env=machine, status=0) for machine in MACHINES]
    assert [VOIDED.findall(run.stderr) for run in runs] == [[]] * len(runs)
    assert len({run.stdout for run in runs}) == 1
    assert runs[0].stdout.count(" invariant") == 4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet.py", "hf_trainer.py"])
def test_a_lock_holds_on_every_machine(samebits, program, name):
    program(f"libraries/{name}")
    path = samebits.folder / "train.py"
    path.write_text(path.read_text().replace("torch.set_num_threads(1)", "pass"))
    options = [*REPRODUCIBLE, "--vary", "none", "--digests", "portable", "--python", "python", path.name]
    (locked,) = samebits.json("gate", "--update", *options, env=MACHINES[0], status=0)["targets"]
    assert "instruction-set" in [run["factor"] for run in locked["runs"]]
    (entry,) = json.loads((samebits.folder / "samebits.lock").read_text())["targets"]
    assert entry["digests"]
    assert entry["environment"] == {}
    for machine in MACHINES[1:]:
        (checked,) = samebits.json("gate", *options, env=machine, status=0)["targets"]
        assert checked["runs"][0]["digest"] == locked["runs"][0]["digest"]


def test_what_is_not_covered_is_named_with_its_line(samebits):
    source = """
        import numpy as np, torch, torchvision
        x = torch.rand(3, 4, requires_grad=True)
        a = np.arange(4.0)
        (a + a * a / 3).sum(), np.sqrt(a), np.arange(4) @ np.arange(4), np.argsort(-a), np.finfo("f4").precision
        torch.arange(9).cumsum(0).sum(), torch.ones(2, device="meta").exp().sum()
        torch.linalg.svdvals(x.detach())  # _linalg_svd
        with torch.inference_mode(): torch.special.i1(x)  # special_i1
        torch.ones(2, dtype=torch.complex64).exp()  # exp
        x.detach().to_sparse()  # _to_sparse
        torchvision.ops.nms(x.detach(), x.detach()[:, 0], 0.5)  # torchvision::nms
        a @ a  # numpy.matmul
        a.dot(a)  # numpy.dot
        np.exp(a)  # numpy.exp
        a**1.5  # numpy.power
        np.linalg.inv(np.eye(2))  # numpy.linalg.inv
        np.zeros(20).argsort()  # numpy.argsort of equal values
        torch.compile(torch.relu, backend="eager")(x)  # torch.compile
        torch.set_flush_denormal(True)  # set_flush_denormal
    """
    lines = enumerate(source.lstrip("\n").splitlines(), 1)
    expected = [("train.py", str(number), line.partition("# ")[2]) for number, line in lines if "# " in line]
    done = samebits("run", *REPRODUCIBLE, "--format", "json", "--python", "python", write(samebits, source), status=0)
    assert VOIDED.findall(done.stderr) == expected
    listed = [gap["what"] for gap in json.loads(done.stdout)["uncovered"]]
    assert listed == [f"the same bits from {what} at {file}:{line}" for file, line, what in expected]


def test_numpy_arithmetic_ties_a_lock_to_its_machine(samebits):
    def environment_of_lock(expression):
        name = write(samebits, f"import numpy as np, samebits\nsamebits.metric('y', {expression})\n")
        options = [*REPRODUCIBLE, "--vary", "none", "--python", "python", name]
        (target,) = samebits.json("gate", "--update", *options, status=0)["targets"]
        (entry,) = json.loads((samebits.folder / "samebits.lock").read_text())["targets"]
        samebits("gate", *options, env=MACHINES[-1], status=3 if entry["environment"] else 0)
        return entry["environment"], [gap["what"] for gap in target["not_checked"] if "same bits" in gap["what"]]

    assert environment_of_lock("np.arange(5.0) / 3") == ({}, [])
    environment, gaps = environment_of_lock("np.exp(np.zeros(1))")
    assert "cpu" in environment
    assert gaps == ["the same bits from numpy.exp at train.py:2"]


@pytest.mark.slow
def test_instruction_set_names_the_op_that_ties_a_program_to_its_processor(samebits):
    import torch

    if torch.backends.cpu.get_cpu_capability() == "DEFAULT":
        pytest.skip("this processor has no wider instruction set to be held back from")
    name = write(
        samebits,
        """
        import torch, samebits
        x = torch.arange(4000) / 1024 - 2
        y = torch.nn.functional.softmax(x, 0)
        samebits.metric("y", y @ x)
        samebits.metric("y", y)
        """,
    )
    options = ["--vary", "instruction-set", "--python", "python", name]
    (finding,) = samebits.audit(*options, status=0)["findings"]
    assert (finding["rule"], finding["severity"], finding["factor"]) == ("device-divergence", "note", "instruction-set")
    assert (finding["location"]["line"], finding["evidence"]["op"]) == (3, "_softmax")
    assert samebits.audit(*REPRODUCIBLE, *options, status=0)["findings"] == []


@pytest.mark.slow
def test_one_line_covers_threads_and_spawned_workers_and_keeps_generators_working(samebits, unrecorded):
    name = write(
        samebits,
        """
        import concurrent.futures, multiprocessing, sys, torch, samebits

        def work():
            return torch.randn(99, generator=torch.Generator().manual_seed(1)).tolist()

        if __name__ == "__main__":
            native = work()
            samebits.reproducible()
            with concurrent.futures.ThreadPoolExecutor() as pool, multiprocessing.get_context("spawn").Pool(1) as other:
                assert native != work() == pool.submit(work).result() == other.apply(work)
            state = torch.get_rng_state()
            first, second = torch.randn(5), torch.randn(5)
            torch.set_rng_state(state)
            assert torch.equal(torch.randn(5), first) and not torch.equal(first, second)
            assert "samebits.recorder.core" not in sys.modules
            torch.special.i1(first)
        """,
    )
    assert [found[1:] for found in VOIDED.findall(unrecorded(name).stderr)] == [("16", "special_i1")]


@pytest.mark.slow
def test_samplers_follow_their_distributions(unrecorded):
    unrecorded(NUMERICS / "distributions.py")


@pytest.mark.slow
def test_gradients_are_summed_in_the_order_of_the_ranks(samebits):
    name = write(
        samebits,
        """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        torch.manual_seed(0)
        terms = torch.randn(3, 5000)
        own = terms[dist.get_rank()]
        summed, reduced = own.clone(), own.clone()
        dist.all_reduce(summed)
        dist.reduce(reduced, 1)
        assert torch.equal(summed, terms[0] + terms[1] + terms[2])
        assert dist.get_rank() != 1 or torch.equal(reduced, summed)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(5000, 1))
        model(own[None]).sum().backward()
        shares = terms * (1 / 3)
        assert torch.equal(model.module.weight.grad[0], shares[0] + shares[1] + shares[2])
        dist.destroy_process_group()
        """,
    )
    done = samebits("run", *REPRODUCIBLE, "--", *TORCHRUN[:-1], "3", name, env={"GLOO_SOCKET_IFNAME": "lo"}, status=0)
    assert VOIDED.findall(done.stderr) == []


QUICK_OPS = """
    var logsumexp erfinv pow index_put scatter_reduce linalg.qr addmm nn.functional.cross_entropy nn.functional.conv2d
    nn.functional.interpolate nn.functional.group_norm
"""


@pytest.mark.parametrize(
    "selection",
    [
        ["--dtypes", "float32", "--most", "6", "--ops", *QUICK_OPS.split()],
        pytest.param(["--most", "14"], marks=pytest.mark.slow),
    ],
)
def test_ops_are_as_accurate_as_pytorchs_on_its_own_samples(unrecorded, selection):
    found = json.loads(unrecorded(NUMERICS / "opinfo.py", "accuracy", *selection, env=MACHINES[0]).stdout)
    excused = tuple(name + end for name in EXCUSED for end in " .")
    assert {name: faults for name, faults in found["faults"].items() if not name.startswith(excused)} == {}
    assert found["samples"] > 50
    assert "--ops" not in selection or found["uncovered"] == {}


@pytest.mark.slow
def test_no_op_depends_on_the_machine_without_saying_so(unrecorded):
    first, other = (
        json.loads(unrecorded(NUMERICS / "opinfo.py", "digests", "--most", "8", env=machine).stdout)
        for machine in (MACHINES[0], MACHINES[-1])
    )
    comparable = [name for name, (inputs, _) in first.items() if inputs == other[name][0]]
    assert len(comparable) > 5000
    assert [name for name in comparable if first[name] != other[name]] == []
