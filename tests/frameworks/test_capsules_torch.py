"""The capsule of a PyTorch op."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tests.frameworks.test_launchers import TORCHRUN

BUG = Path(__file__).parent / "corpus" / "index-backward-race" / "bug.py"


def test_index_backward_race_reproduces_from_an_empty_folder(samebits, tmp_path):
    shutil.copy(BUG, tmp_path / "train.py")
    report = samebits.audit("--vary=rerun", "--max-steps=2", "--capsules=out", "train.py", status=1)
    evidence = report["findings"][0]["evidence"]
    assert evidence.get("capsule_has_own_values") is False, report["not_checked"]
    (tmp_path / "train.py").unlink()
    data = tmp_path / evidence["capsule"]
    script = data.with_suffix(".py")
    assert sorted(data.parent.iterdir()) == [data, script]
    with np.load(data) as arrays:
        assert not np.array_equal(arrays["result"], arrays["reference"])
        assert arrays["input2"].size <= 30000 * 16  # on a busy machine the race needs them all
        assert b"train" not in arrays["capsule"].tobytes()

    alone = subprocess.run([sys.executable, "-I", script.name], cwd=data.parent, capture_output=True, text=True)
    assert alone.returncode == 1 and "The fault shows" in alone.stdout, alone.stderr

    script.write_text("open('ran', 'w')")
    outcome = samebits.json("capsule", script, "--python", sys.executable, status=1)
    assert outcome["op"].startswith("aten::index_put") and outcome["verdict"] == "shown"
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_fault_that_only_the_last_rank_has_gets_its_capsule(samebits, scenario):
    source = """
        import os
        import time
        import torch

        rank = int(os.environ["RANK"])
        torch.manual_seed(rank)
        weight = torch.nn.Parameter(torch.ones(()))
        optimizer = torch.optim.SGD([weight], lr=0.1)
        values = torch.randn(1 << 20) * rank
        time.sleep(2 * rank)
        for _ in range(2):
            (values.sum() * weight).backward()
            optimizer.step()
    """
    command = ("--", *TORCHRUN, scenario(source, "train.py"))
    report = samebits.audit("--vary=threads", "--capsules=out", *command, env={"OMP_NUM_THREADS": "2"}, status=0)
    evidence = report["findings"][0]["evidence"]
    assert "capsule" in evidence, report["not_checked"]
    assert samebits.json("capsule", evidence["capsule"], "--python", sys.executable, status=1)["fault"] == "threads"


@pytest.fixture
def replay(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "python" / "samebits" / "capsules")
    return __import__("replay")


def write_version_1(file, values=None, **changes):
    call = {
        "version": 1,
        "op": "sum",
        "overload": "default",
        "arguments": [{"input": 0}],
        "keywords": {"dtype": {"constant": "float32"}},
        "device": "cpu",
        "flags": {"deterministic": False, "cudnn_deterministic": False, "cudnn_benchmark": False},
        "threads": 1,
        "reference_threads": 1,
        "output": 0,
        "inputs": [{"dtype": "float32", "order": [0], "on_host": False, "synthetic": True}],
        "tries": 1,
        "environment": {},
    }
    described = np.frombuffer(json.dumps(call | changes).encode(), np.uint8)
    np.savez(file, capsule=described, input0=np.ones(3) if values is None else values, result=3.0, reference=4.0)


def test_a_sound_op_shows_no_fault(replay, tmp_path):
    write_version_1(tmp_path / "sum.npz")
    assert replay.replay(tmp_path / "sum.npz", None)["verdict"] == "not-shown"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 7}, "version 7, and this script reads up to version 1"),
        ({"op": "from_file"}, "none of this PyTorch's kernels"),
        ({"op": "save"}, "none of this PyTorch's kernels"),
        ({"keywords": {"dtype": {"constant": "load"}}}, "no dtype"),
        ({"values": np.array([{}], dtype=object)}, "allow_pickle"),
    ],
)
def test_bad_files_are_refused(replay, tmp_path, changes, message):
    write_version_1(tmp_path / "bad.npz", **changes)
    with pytest.raises(replay.Invalid, match=message):
        replay.read(tmp_path / "bad.npz")


def test_a_flipped_bit_is_refused(replay, tmp_path):
    file = tmp_path / "bad.npz"
    write_version_1(file)
    file.write_bytes(file.read_bytes().replace(np.ones(3).tobytes(), np.full(3, 1.5).tobytes()))
    with pytest.raises(replay.Invalid, match="damaged"):
        replay.read(file)
