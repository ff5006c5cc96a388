"""The recorder's C++ part, loaded into this process. No framework is needed."""

import collections
import ctypes
import enum
import importlib
import json
import math
import os
import random
import shutil
import struct
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = (
    Path(os.environ.get("SAMEBITS", ROOT / "build/samebits")).resolve().parent / "python/native/libsamebits_recorder.so"
)


@pytest.fixture(scope="module")
def parts():
    """The recorder's modules, with no hook installed."""
    if not LIBRARY.is_file():
        pytest.skip("$SAMEBITS is not in a build folder")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SAMEBITS_LIBRARY", str(LIBRARY))
        patch.syspath_prepend(ROOT / "python")
        names = ("native", "values", "sites", "journal", "settings")
        return SimpleNamespace(**{name: importlib.import_module("samebits.recorder." + name) for name in names})


@pytest.fixture
def journal(parts, tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEBITS_TRACE_DIR", str(tmp_path))
    return parts.journal.Journal(parts.settings.Settings(), "", "main", -1)


@pytest.fixture
def written(samebits, journal):
    """Ends the trace, and gives its events of some kinds."""

    def read(*kinds):
        journal.trace.end()
        lines = samebits("show", "--format", "json", "main.sbtrace", status=0).stdout.splitlines()
        return [event for event in map(json.loads, lines) if event["event"] in kinds]

    return read


def nested(depth, wrap):
    value = 1.5
    for _ in range(depth):
        value = wrap(value)
    return value


# Stored locks hold such digests. These come from release 0.1.0, whose recorder computed them in Python.
STORED = [
    ("", 0x2D06800538D394C2),
    ("loss é", 0x75465266D501593E),
    ("\udc80", 0xBCAD295A609DB1A6),
    (b"\x00bytes", 0x6E3A35974458DA0A),
    (True, 0x245401A5E59B2821),
    (-(2**63), 0x288FFCD6593FF376),
    (2**200, 0x47ED4788886918D6),
    (0.1, 0x98F480A7F0402756),
    (math.nan, 0xBACD09C7DB647D0D),
    (None, 0xDA2A131C8EA6B61A),
    ({1, 2}, 0xC99C79BC037B14AC),
    ([], 0x2D06800538D394C2),
    ([1, (2.0, "three"), None], 0x234BEB84941A93B5),
    ({"a": 1, 2: [b"c"]}, 0xE93EE3B1D78DD6F7),
    (nested(7, lambda inner: [inner]), 0x437338518139D47C),
    (nested(4, lambda inner: {"key": inner}), 0x696F0DA8762C8932),
    ([nested(3, lambda inner: {"key": inner})], 0x5A4EB6F60443F2E5),
]


@pytest.mark.parametrize(("value", "digest"), STORED, ids=range(len(STORED)))
def test_digests_are_those_that_locks_hold(parts, value, digest):
    assert parts.values.digest(value) == digest


def test_a_number_has_the_digest_of_its_hexadecimal_text(parts):
    generator = random.Random(0)
    floats = [struct.unpack("d", generator.randbytes(8))[0] for _ in range(2000)]
    for number in (*floats, 0.0, -0.0, 5e-324, sys.float_info.min, sys.float_info.max, -math.inf):
        assert parts.values.digest(number) == parts.native.digest_text(number.hex())
    for number in (sign * (2**bits + offset) for sign in (1, -1) for bits in range(70) for offset in (-1, 0, 1)):
        assert parts.values.digest(number) == parts.native.digest_text(hex(number))


def test_a_subclass_has_the_digest_of_its_built_in_type(parts):
    digest = parts.values.digest
    assert digest(collections.OrderedDict(a=[1], b=2.5)) == digest({"a": [1], "b": 2.5})
    assert digest(collections.namedtuple("Pair", "x y")(1, "z")) == digest([1, "z"])
    assert digest(enum.IntEnum("Number", "ONE").ONE) == digest(1)


def test_a_list_may_shrink_while_it_is_digested(parts):
    class Clears:
        pass

    items = [Clears(), *map(str, range(100))]
    parts.values.register_container(Clears, lambda _: items.clear())
    assert parts.values.digest(items) == parts.values.digest([None])


def test_philox_gives_the_known_answer_of_random123(parts):
    block = parts.native.philox(0x299F31D0_A4093822, 0x03707344_13198A2E, 0x85A308D3_243F6A88)
    assert block == 0x24126EA1_5001E420_94FDCCEB_D16CFE09


def test_a_site_is_known_by_its_op_and_its_whole_stack(journal):
    def inner(op="draw"):
        return journal.sites.here(op)

    first, again = [inner() for _ in range(2)]
    elsewhere = inner()
    draw, seed = [inner(op) for op in ("draw", "seed")]
    assert first is again
    assert len({first, elsewhere, draw, seed}) == 4
    assert [frame.function for frame in elsewhere.frames][:2] == ["inner", sys._getframe().f_code.co_name]


def test_code_that_is_freed_does_not_lend_its_site_to_new_code(journal):
    sources = ("\n" * blank + "here('draw')" for blank in range(50))
    sites = [eval(compile(source, __file__, "eval"), {"here": journal.sites.here}) for source in sources]
    assert [site.line.line for site in sites] == list(range(1, 51))


def test_identities_count_within_a_step_and_a_strand(journal):
    site = journal.sites.here("op")
    first, second = journal.identity(site), journal.identity(site)
    journal.step += 1
    assert journal.identity(site) == first != second
    journal.context.strand, journal.context.ordinals = 7, {}
    assert journal.identity(site) not in (first, second)


def test_fields_of_every_type_reach_the_trace(parts, journal, written):
    site, emit = journal.sites.here("mul"), journal.trace.emit
    emit("metric", site=site, name="a\udc80é", value=parts.native.Value(2**64 - 1, "f", (2, 3)), values=[1, 0.5])
    emit("checkpoint", **{"".join(["st", "ep"]): -1}, restored=True, stored=("x",), state={"w": 10})
    emit("broadcast", site=site, operands=[{"shape": [4], "batch_axis": 0}, ([1, 4],)])
    declared, metric, checkpoint, broadcast = written("site", "metric", "checkpoint", "broadcast")
    assert declared["id"] == metric["site"] == broadcast["site"] == site.id
    assert (metric["name"], metric["values"]) == ("a?é", [1, 0.5])
    assert metric["value"] == {"digest": "f" * 16, "dtype": "f", "shape": [2, 3]}
    assert (checkpoint["step"], checkpoint["restored"], checkpoint["stored"]) == (-1, True, ["x"])
    assert int(checkpoint["state"]["w"], 16) == 10
    assert [(operand["shape"], operand["batch_axis"]) for operand in broadcast["operands"]] == [([4], 0), ([1, 4], -1)]


def test_bad_events_raise_and_leave_no_trace(parts, journal, written):
    emit = journal.trace.emit
    for event, fields, cause in (("stop", {}, "unknown event stop"), ("step", {"stop": 1}, "unknown field stop")):
        with pytest.raises(parts.native.TraceError, match=cause):
            emit(event, **fields)
    for fields in ({"name": 1}, {"values": ["1"]}, {"values": 1}, {"value": (None,)}):
        with pytest.raises(TypeError):
            emit("metric", **fields)
    emit("metric", name="good")
    assert [event["name"] for event in written("step", "metric")] == ["good"]


def test_a_trace_that_cannot_be_written_says_why(parts, journal, tmp_path):
    with pytest.raises(parts.native.TraceError, match="No such file"):
        journal.trace.writer.open(str(tmp_path / "missing" / "main.sbtrace"), {})


def test_threads_write_to_one_trace_while_it_is_opened(journal, written):
    def work(name):
        site = journal.sites.here(name)
        for count in range(1000):
            journal.trace.op(site, count, [count], (count, "f", ()), device=name)

    threads = [threading.Thread(target=work, args=(name,)) for name in "abcd"]
    for thread in threads:
        thread.start()
    journal.trace.open()
    for thread in threads:
        thread.join()
    ops = written("op")
    for name in "abcd":
        assert [int(op["identity"], 16) for op in ops if op["device"] == name] == list(range(1000))


def test_events_do_not_wait_in_memory_without_bound(journal, tmp_path):
    for _ in range(60_000):
        journal.trace.emit("trial")
    assert (tmp_path / "main.sbtrace").stat().st_size > 100_000


def test_the_hot_path_leaks_no_reference(parts, journal):
    text, shape = "".join(["flo", "at"]), (300, 400)

    def work():
        site = journal.sites.here(text)
        journal.trace.op(site, journal.identity(site), [2**40], (parts.values.digest({text: shape}), text, shape))
        journal.trace.emit("checkpoint", site=site, stored=[text], state={text: 2**40})
        parts.sites.caller()

    counts = []
    for _ in range(3):
        for _ in range(1000):
            work()
        counts.append((sys.getrefcount(text), sys.getrefcount(shape), sys.getallocatedblocks()))
    assert counts[1][:2] == counts[2][:2]
    assert counts[2][2] - counts[1][2] < 100


def test_a_daemon_thread_may_be_inside_the_recorder_at_exit(samebits, scenario):
    program = """
        import threading, time
        from samebits.recorder import values

        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)

        inside = threading.Event()

        def contents(_):
            inside.set()
            while True:
                time.sleep(0.001)

        values.register_container(Slow, contents)
        threading.Thread(target=values.digest, args=([Slow()],), daemon=True).start()
        inside.wait()
        time.delays_the_exit = Slow()
    """
    samebits("run", "--python", sys.executable, scenario(program, "train.py"), status=0)


def test_only_the_stable_abi_is_used(parts):
    """CPython's own tests list its symbols."""
    listed = pytest.importorskip("test.test_stable_abi_ctypes", reason="this Python comes without its tests")
    if not shutil.which("nm"):
        pytest.skip("nm is not installed")
    undefined = subprocess.check_output(["nm", "-D", "--undefined-only", LIBRARY], text=True).split()
    used = {name for name in undefined if name.startswith(("Py", "_Py"))}
    assert used and used - set(listed.SYMBOL_NAMES) <= {"PyModule_Create2"}  # which that list leaves out


def test_pieces_are_joined_into_each_threads_lines_without_progress_bars(parts):
    lines = []
    splitter = parts.native.extension.LineSplitter(lines.append)
    assert splitter.write(len, b"loss ") == 5
    other = threading.Thread(target=splitter.add, args=(b"other\n",))
    other.start()
    other.join()
    for piece in (b"\xc3", memoryview(b"\xa9\r\n\nnext\n10%\r"), b"100%\nla", bytearray(b"st\nunfinished")):
        splitter.add(piece)
    assert lines == ["other", "loss é", "next", "last"]


def test_a_part_of_a_state_counts_only_while_it_holds_something(parts):
    def digest(memory):
        buffer = ctypes.create_string_buffer(memory)
        return parts.native.extension.digest_parts(ctypes.addressof(buffer), ((0, 2), (3, 1, 4)))

    assert digest(b"ab.x\0") == digest(b"ab?y\0")
    assert len({digest(memory) for memory in (b"ab.x\0", b"ab.x\1", b"ab.y\1", b"ac.x\0")}) == 4


def test_the_recorders_bytecode_is_cached_and_a_damaged_cache_is_made_again(samebits, scenario, tmp_path):
    def run():
        env = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPYCACHEPREFIX": str(tmp_path / "none")}
        samebits("run", scenario("print(1)", "train.py"), env={**env, "XDG_CACHE_HOME": str(tmp_path)}, status=0)
        return {file: (file.stat().st_ino, file.stat().st_size) for file in tmp_path.glob("samebits/__pycache__/*")}

    first = run()
    assert first and run() == first
    for file in first:
        file.write_bytes(file.read_bytes()[:20])
    assert all(size > 20 for _, size in run().values())
