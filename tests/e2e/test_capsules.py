"""`audit --capsules` and `samebits capsule`."""

import ctypes
import os
import shutil
import struct
from pathlib import Path

import pytest

VERSION_1 = Path(__file__).parent / "fixtures" / "version1" / "op.sbcapsule"
BODY = 20  # where the fields begin, after the magic, the version and the checksum
needs_two_processors = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a race needs two processors")


def handed_over(samebits, finding):
    """Moves a finding's capsule into an empty folder, and works there from now on."""
    empty = samebits.folder / "empty"
    empty.mkdir()
    file = Path(shutil.move(samebits.folder / finding["evidence"]["capsule"], empty))
    shutil.rmtree(samebits.folder / "out")
    samebits.folder = empty
    return file


def first_finding(samebits, target, *options, status=1):
    return samebits.audit("--capsules=out", *options, target, status=status)["findings"][0]


@needs_two_processors
def test_a_race_reproduces(samebits, root):
    target = root / "scenarios/examples/embedding_gradient.lua"
    findings = samebits.audit("--capsules=out", "--vary=device", "--max-steps=2", target, status=1)["findings"]
    by_capsule = {one["evidence"]["capsule"]: one for one in findings if "capsule" in one["evidence"]}
    assert {f"out/{file.name}" for file in (samebits.folder / "out").iterdir()} == set(by_capsule)
    # The loss's sum races too, though not in every audit.
    (finding,) = (one for name, one in by_capsule.items() if "scatter_add" in name)
    assert finding["evidence"]["capsule_has_own_values"] is False
    file = handed_over(samebits, finding)
    outcome = samebits.json("capsule", file.name, status=1)
    assert (outcome["op"], outcome["fault"], outcome["verdict"]) == ("scatter_add", "unstable", "shown")
    assert outcome["recorded"]["conflict"]["result"] != outcome["recorded"]["conflict"]["reference"]
    assert outcome["recorded"]["environment"]["driver"]
    assert outcome["inputs"][1]["shape"][0] <= 1 << 17  # on a busy machine the race needs all the lookups
    assert "the fault does not show" in samebits("capsule", file.name, "--device=cpu", status=0).stdout


def test_a_wrong_kernel_fits_in_10_kb_and_runs_only_on_request(samebits, root, no_opencl):
    finding = first_finding(samebits, root / "scenarios/field/device_scope_changes_loss.lua", "--vary=device")
    file = handed_over(samebits, finding)
    assert file.stat().st_size < 10_000
    for private in (b"device_scope", b".lua", b"lookahead", os.fsencode(root)):
        assert private not in file.read_bytes()
    outcome = samebits.json("capsule", file.name, "--run-kernel", status=1)
    assert (outcome["op"], outcome["fault"]) == ("floor_divide", "wrong")
    # Without a driver, any attempt to build the kernel would be another message.
    unasked = samebits("capsule", file.name, status=3, env=no_opencl).stdout
    assert "add --run-kernel" in unasked and "__kernel void floor_divide" in unasked
    missing = samebits.json("capsule", file.name, "--run-kernel", status=3, env=no_opencl)
    assert missing["verdict"] == "not-run" and "no OpenCL device" in missing["why"]
    samebits("capsule", file.name, "--device=cpu", status=0)


def test_values_that_the_fault_needs_are_kept_and_declared(samebits, scenario):
    target = scenario("""
        sb.kernel { op = "negative", dtype = "float32", source = [[
          kernel void planted(global const float* x, global float* out, int n) {
            int i = get_global_id(0);
            if (i < n) out[i] = x[i] == 1234.5f ? 0 : -x[i];
          }
        ]] }
        local values = {}
        for i = 1, 300 do values[i] = i == 211 and 1234.5 or 777.25 end
        sb.metric("negated", -sb.tensor(values))
    """)
    report = samebits("audit", "--vary=device", "--capsules=out", target, status=1).stdout
    assert "holds your own values (input 0)" in report
    (file,) = (samebits.folder / "out").iterdir()
    assert struct.pack("<f", 777.25) not in file.read_bytes()
    replay = samebits("capsule", file, "--run-kernel", status=1).stdout
    assert "float32 [1], the audited run's own values" in replay


def test_a_thread_count_fault_is_offered_and_reproduces(samebits, scenario):
    target = scenario('for _ in sb.steps(3) do sb.metric("total", sb.sum(sb.random.normal({ 1 << 18 }))) end')
    assert "--capsules DIR" in samebits.audit("--vary=threads", target)["findings"][0]["fix"]
    finding = first_finding(samebits, target, "--vary=threads", status=0)
    assert finding["evidence"]["capsule_has_own_values"] is False
    file = handed_over(samebits, finding)
    outcome = samebits.json("capsule", file.name, status=1)
    assert outcome["fault"] == "threads"
    assert outcome["inputs"][0]["shape"][0] < 1 << 18
    assert "not a folder" in samebits("audit", "--capsules", file, target, status=2).stderr


def test_the_gate_writes_the_capsule_of_a_device_that_rounds_otherwise(samebits, scenario):
    target = scenario("""
        sb.scenario { numerics = "reproducible" }
        sb.kernel { op = "divide", dtype = "float32", source = [[
          kernel void by_reciprocal(global const float* a, global const float* b, global float* out, int n) {
            int i = get_global_id(0);
            if (i < n) out[i] = a[i] * (1 / b[i]);
          }
        ]] }
        sb.metric("ratio", sb.random.normal({ 500 }) / sb.random.normal({ 500 }))
    """)
    samebits("gate", "--update", "--vary=none", target, status=0)
    (report,) = samebits.json("gate", "--vary=device", "--capsules=out", target, status=1)["targets"]
    file = handed_over(samebits, report["findings"][0])
    outcome = samebits.json("capsule", file.name, "--run-kernel", status=1)
    assert (outcome["op"], outcome["fault"]) == ("divide", "device")
    assert [(one["shape"], one["synthetic"]) for one in outcome["inputs"]] == [([1], True)] * 2


def test_version_1_still_replays(samebits):
    outcome = samebits.json("capsule", VERSION_1, "--run-kernel", status=1)
    assert outcome["op"] == "floor_divide"
    assert outcome["replayed"]["conflict"] == outcome["recorded"]["conflict"]


@pytest.mark.parametrize("name", ["gone.sbcapsule", "gone.npz"])
def test_a_missing_capsule_is_bad_input_even_without_pytorch(samebits, name):
    error = samebits("capsule", name, "--python", "/bin/false", status=2).stderr
    assert name in error and "No such file" in error


def resealed(contents, old, new):
    """With other fields under a checksum that fits them."""
    assert old in contents[BODY:]
    body = contents[BODY:].replace(old, new, 1)
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype, xxh3.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]
    return contents[: BODY - 8] + struct.pack("<Q", xxh3(body, len(body))) + body


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda good: b"", "not a capsule"),
        (lambda good: good[:10], "cut short"),
        (lambda good: good[:-1], "checksum"),
        (lambda good: good[:-1] + bytes([good[-1] ^ 1]), "checksum"),
        (lambda good: good[:8] + b"\x07" + good[9:], "format version 7, and this samebits reads up to version 1"),
        (lambda good: resealed(good, b"floor_divide", b"\x1b[2Jr_divide"), "knows no op"),
        (lambda good: resealed(good, b"\x0cfloor_divide", b"\x03exp"), "expected 1 operand"),
        (lambda good: resealed(good, b"\x0cfloor_divide", b"\x04less"), "outputs are not the bool"),
        (lambda good: resealed(good, b"int64\x00\x08", b"int64\x01\xfe\xff\xff\xff\x07\x08"), "bytes, not 8"),
        (lambda good: resealed(good, b"\x05wrong", b"\xff\xff\xff\x7fwrong"), "ends inside a field"),
    ],
)
def test_bad_files_are_refused(samebits, tmp_path, damage, message):
    (tmp_path / "bad.sbcapsule").write_bytes(damage(VERSION_1.read_bytes()))
    error = samebits("capsule", "bad.sbcapsule", "--run-kernel", status=2).stderr
    assert "bad.sbcapsule: " in error and message in error and "\x1b" not in error
