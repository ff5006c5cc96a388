"""An audited program sees the files as it would by itself, and the real ones stay as they were."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
from jobs import wait_until

PROGRAMS = Path(__file__).parent / "programs"
ONE_RUN = ("--vary", "none")
TWO_RUNS = ("--vary", "rerun")
SEEDED = "import random; random.seed(1); print(random.random())\n"
# Root would write into any folder, and trace any process.
WITHOUT_PRIVILEGE = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def state_of(folder):
    """Everything about its entries that a write would change."""
    state = {}
    for path in [folder, *folder.rglob("*")]:
        status = path.lstat()
        contents = path.read_bytes() if path.is_file() else None
        state[path] = (contents, status.st_mode, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
    return state


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def remark(report, what):
    (why,) = (entry["why"] for entry in report["not_checked"] if entry["what"] == what)
    return why


@pytest.fixture
def outside(tmp_path_factory):
    return tmp_path_factory.mktemp("outside")


@pytest.fixture
def shared_file():
    """An empty file that every run really writes to."""
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        yield Path(file.name)


@pytest.fixture
def audit(samebits, scenario, tmp_path):
    """Audits a program whose assertions must hold in both runs, and which must change nothing in the folder."""

    def run(source, *options, **how):
        program = scenario(source, "train.py")
        program.write_text(program.read_text().rstrip() + "\n" + SEEDED)
        before = state_of(tmp_path)
        report = samebits.audit("train.py", *TWO_RUNS, *options, status=0, **{"under": WITHOUT_PRIVILEGE, **how})
        assert state_of(tmp_path) == before
        assert len(report["runs"]) == 2
        return report

    return run


@pytest.mark.parametrize("seed", range(int(os.environ.get("SAMEBITS_FILE_CALL_SEEDS", "6"))))
def test_random_file_calls_give_what_they_give_on_the_real_files(samebits, tmp_path, seed):
    put(tmp_path, {"a/a/a": "1", "a/a/b": "22", "a/b": "333", "a/c/d": "4444", "b": "55555", "c/a": "6"})
    (tmp_path / "c/b").symlink_to("../a/a")
    (tmp_path / "c/c").hardlink_to(tmp_path / "b")
    command = [sys.executable, PROGRAMS / "random_file_calls.py", str(seed)]
    before = state_of(tmp_path)
    audited = samebits("audit", *ONE_RUN, "--", *command).stderr.splitlines()
    assert state_of(tmp_path) == before
    plain = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [line for line in audited if line.startswith("call ")] == plain
    assert state_of(tmp_path) != before


def test_python_changes_nothing(audit, tmp_path):
    put(tmp_path, {"best.pt": "finished", "loss.csv": "0,1\n", "old/1/log": "x", "data/rows": "rows", "mapped": "1234"})
    report = audit("""
        import mmap, os, shutil, sqlite3, tempfile
        from pathlib import Path
        assert Path("best.pt").read_text() == "finished"
        with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as file:
            file.write("step 4")
        os.replace(file.name, "best.pt")
        assert Path("best.pt").read_text() == "step 4"
        with open("loss.csv", "a") as log:
            log.write("1,2\\n")
        assert Path("loss.csv").read_text() == "0,1\\n1,2\\n"
        shutil.rmtree("old")
        os.rename("data", "moved")
        assert Path("moved/rows").read_text() == "rows"
        with open("mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            memory[:2] = b"ab"
        assert Path("mapped").read_text() == "ab34"
        database = sqlite3.connect("runs.db")
        database.executescript("pragma journal_mode=wal; create table runs(step); insert into runs values (1);")
        assert sqlite3.connect("runs.db").execute("select * from runs").fetchall() == [(1,)]
        with open("train.py") as file:
            os.fchmod(file.fileno(), 0o600)
            os.utime(file.fileno(), (0, 0))
        os.chmod(".", 0o755)
        assert {"moved", "runs.db"} <= set(os.listdir()) and not {"old", "data"} & set(os.listdir())
    """)
    assert not [entry for entry in report["not_checked"] if "outside" in entry["what"]]


def test_native_code_and_children_change_nothing(audit, tmp_path):
    put(tmp_path, {"log": "old\n", "results/a": "a"})
    audit("""
        import ctypes, multiprocessing, os, subprocess, threading
        from pathlib import Path
        libc = ctypes.CDLL(None)
        assert libc.write(libc.creat(b"native", 0o644), b"c", 1) == 1
        script = "echo new >> log; cp -a results copy; rm -r results; mkdir -p x/y; cd x/y; /bin/pwd; cat ../../log"
        output = subprocess.run(["/bin/sh", "-ec", script], env={}, capture_output=True, text=True, check=True).stdout
        assert output == f"{os.getcwd()}/x/y\\nold\\nnew\\n"
        Path("tool").write_text("#!/bin/sh\\ntouch made-by-tool")
        os.chmod("tool", 0o755)
        subprocess.run("./tool", check=True)
        for kind, name in ((threading.Thread, "thread"), (multiprocessing.get_context("fork").Process, "worker")):
            writer = kind(target=Path(name).write_text, args=[name])
            writer.start()
            writer.join()
        assert sorted(os.listdir()) == "copy log made-by-tool native thread tool train.py worker x".split()
    """)


def test_a_long_listing_survives_removals_on_the_way(audit, tmp_path):
    put(tmp_path, {f"shards/{index:0100}": "" for index in range(700)})
    audit("""
        import os
        open("shards/new", "x").close()
        assert len([os.remove(entry.path) for entry in os.scandir("shards")]) == 701
        os.rmdir("shards")
    """)


def test_sockets_pipes_and_shared_memory_work(audit, tmp_path):
    with socket.socket(socket.AF_UNIX) as server:
        folder = os.open(tmp_path, os.O_PATH)
        server.bind(f"/proc/self/fd/{folder}/server")  # the test's own path may be too long for a socket
        os.close(folder)
        server.listen()
        audit("""
            import multiprocessing.shared_memory, os, socket
            socket.socket(socket.AF_UNIX).connect("server")
            os.mkdir("x" * 90)
            listener = socket.socket(socket.AF_UNIX)
            listener.bind("x" * 90 + "/socket")
            listener.listen()
            for address in ("x" * 90 + "/socket", listener.getsockname()):
                socket.socket(socket.AF_UNIX).connect(address)
            os.mkfifo("fifo")
            fifo = os.open("fifo", os.O_RDWR)
            os.write(os.open("fifo", os.O_WRONLY), b"x")
            assert os.read(fifo, 1) == b"x"
            multiprocessing.shared_memory.SharedMemory(create=True, size=8).unlink()
            open("/dev/stdout", "w").write("hello")
        """)


def test_what_the_program_may_not_write_is_still_refused(audit, tmp_path):
    put(tmp_path, {"locked/file": "x"})
    (tmp_path / "locked/file").chmod(0o444)
    (tmp_path / "locked").chmod(0o555)
    audit("""
        import os, unittest
        for call in ((open, "locked/file", "w"), (open, "locked/new", "w"), (os.remove, "locked/file")):
            unittest.TestCase().assertRaises(PermissionError, *call)
    """)


def test_bytecode_is_compiled_once_and_left_nowhere(samebits, tmp_path, outside, shared_file):
    put(tmp_path, {"local.py": "assert (0, 'compiling this line warns')\n"})
    put(outside, {"beside.py": ""})
    script = outside / "train.py"
    script.write_text(
        "import os, sys, warnings\n"
        "sys.path.append(os.getcwd())\n"
        "with warnings.catch_warnings(record=True) as caught:\n"
        "    import beside, local\n"
        f"os.write(os.open('{shared_file}', os.O_WRONLY | os.O_APPEND), b'x' * len(caught))\n"
        "open('generated.py', 'w').write('value = 1')\n"
        "import generated\n" + SEEDED
    )
    before = state_of(tmp_path), state_of(outside)
    samebits("audit", script, *TWO_RUNS, env={"PYTHONDONTWRITEBYTECODE": ""}, status=0)
    assert (state_of(tmp_path), state_of(outside)) == before
    assert shared_file.read_text() == "x"


def test_files_outside_are_protected_and_named(audit, tmp_path, outside):
    put(outside, {"best.pt": "finished", "stale": "", "data/index": "0"})
    (tmp_path / "data").symlink_to(outside / "data")
    before = state_of(outside)
    report = audit(f"""
        import os
        open("{outside}/best.pt", "w").close()
        open("{outside}/new", "x").close()
        os.remove("{outside}/stale")
        open("data/index", "a").write("1")
    """)
    assert state_of(outside) == before
    named = remark(report, "files outside the working folder")
    assert all(f"{outside}/{name}" in named for name in ("best.pt", "new", "stale", "data/index"))


def test_a_cache_folder_gains_new_files_and_keeps_its_old_ones(audit, outside):
    put(outside, {"index": "old"})
    source = f"""
        import os
        if not os.path.exists("{outside}/hub/weights"):
            os.mkdir("{outside}/hub")
            open("{outside}/hub/part", "w").write("weights")
            os.rename("{outside}/hub/part", "{outside}/hub/weights")
        open("{outside}/index", "w").write("new")
    """
    report = audit(source, env={"XDG_CACHE_HOME": str(outside)})
    assert (outside / "hub/weights").read_text() == "weights"
    assert (outside / "index").read_text() == "old"
    assert f"{outside}/hub" in remark(report, "new files in cache folders")


def test_a_download_that_every_run_repeats_is_named_until_it_is_kept(samebits, audit):
    source = """
        import os
        if not os.path.exists("mnist.npz"):
            open("mnist.npz", "w").write("digits")
        open("log", "w").write("done")
    """
    advice = remark(audit(source), "files that every run makes again")
    assert advice.startswith("mnist.npz: ")
    assert "samebits run" in advice
    samebits("run", "train.py", status=0)
    assert "files that every run makes again" not in [entry["what"] for entry in audit(source)["not_checked"]]


def test_a_data_set_is_read_moved_and_linked_without_a_copy(audit, tmp_path):
    put(tmp_path, {"data/rows": "rows"})
    audit(f"""
        import os
        os.rename("data", "train")
        os.link("train/rows", "rows")
        for path in ("train/rows", "rows"):
            assert os.fstat(os.open(path, os.O_RDONLY)).st_ino == {(tmp_path / "data/rows").stat().st_ino}
    """)


def test_a_large_copy_is_named_and_a_hole_is_not_copied(samebits, scenario, tmp_path):
    (tmp_path / "dense").write_bytes(b"x" * (64 << 20))
    with (tmp_path / "sparse").open("wb") as file:
        file.seek(1 << 36)
        file.write(b"end")
    source = """
        import os
        for name in ("dense", "sparse"):
            file = open(name, "r+b")
        assert os.fstat(file.fileno()).st_blocks < 1000 and os.pread(file.fileno(), 9, 1 << 36) == b"end"
    """
    report = samebits.audit(scenario(textwrap.dedent(source) + SEEDED, "train.py"), *ONE_RUN, status=0)
    named = [entry["why"] for entry in report["not_checked"] if entry["what"] == "large files that every run copies"]
    if not named and subprocess.run(["cp", "--reflink", "dense", "clone"], cwd=tmp_path, check=False).returncode == 0:
        pytest.skip("this file system shares the blocks of a copy, which then costs nothing")
    assert named[0].startswith("dense: ")


def test_shared_memory_is_said_to_be_unprotected(audit, shared_file):
    report = audit(f"open('{shared_file}', 'w').write('x')")
    assert shared_file.read_text() == "x"
    assert remark(report, "files in shared memory").startswith(f"{shared_file}: ")


def test_a_process_that_a_service_starts_is_said_to_be_unprotected(jobs, scenario, tmp_path):
    """The test plays the service: it starts a task with the environment that the program hands it."""
    source = """
        import json, os, sys, time
        print(json.dumps(dict(os.environ)), file=sys.stderr)
        while not os.path.exists("done"):
            time.sleep(0.01)
    """
    job = jobs.start("audit", scenario(textwrap.dedent(source) + SEEDED, "train.py"), *ONE_RUN)
    environment = json.loads(next(line for line in job.stderr if line.startswith("{")))
    subprocess.run([sys.executable, "-c", "print(0.5)"], env={**environment, "RANK": "1"}, check=True)
    (tmp_path / "done").touch()
    assert "writes that were not held back: 1 Python program" in job.communicate(timeout=60)[0]


def test_signals_and_job_control_reach_the_program(audit):
    audit("""
        import os, signal, subprocess
        child = subprocess.Popen(["sleep", "600"])
        for number, has_happened in ((signal.SIGSTOP, os.WIFSTOPPED), (signal.SIGCONT, os.WIFCONTINUED)):
            child.send_signal(number)
            assert has_happened(os.waitpid(child.pid, os.WUNTRACED | os.WCONTINUED)[1])
        child.terminate()
        assert child.wait() == -signal.SIGTERM
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)  # interrupts the tracer's work on the calls below
        for index in range(300):
            with open("log", "a") as log:
                log.write("x")
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert os.path.getsize("log") == 300
    """)


def test_a_resumed_run_finds_the_files_of_its_first_part(samebits, scenario, tmp_path):
    put(tmp_path, {"stale": ""})
    source = """
        import os, samebits
        os.remove("stale")
        open("checkpoint", "x").close()
        for step in range(3):
            samebits.metric("x", step)
            samebits.step()
    """
    line = "test -e checkpoint && ! test -e stale && echo resumed; exit 1"
    options = "--vary", "resume", "--resume-at", 1, "--resume-command", line
    report = samebits.audit(scenario(source, "train.py"), *options, status=3)
    assert report["runs"][-1]["last_output"] == "resumed"
    assert sorted(os.listdir(tmp_path)) == ["stale", "train.py"]


def test_the_working_folder_may_be_home_and_hold_the_temporary_folder(samebits, scenario, tmp_path):
    source = """
        import os, tempfile
        assert os.listdir() == ["train.py"]
        tempfile.mkdtemp()
        os.makedirs(os.path.expanduser("~/.cache/hub"))
        open(os.environ["SAMEBITS_RUN_DIR"] + "/model", "x").close()
    """
    scenario(textwrap.dedent(source) + SEEDED, "train.py")
    samebits("audit", "train.py", *TWO_RUNS, env={"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}, status=0)
    assert os.listdir(tmp_path) == ["train.py"]


WAITING = (
    """
    import os, time
    open("best.pt", "w").write("step 4")
    os.remove("loss.csv")
    print("started", flush=True)
    while not os.path.exists("go"):
        time.sleep(0.01)
    assert open("best.pt").read() == "step 4"
    """
    + SEEDED
)


def start_waiting(jobs):
    job = jobs.start("audit", "train.py", *ONE_RUN)
    assert "started\n" in iter(job.stderr.readline, "")
    return job


@pytest.mark.parametrize("victims", ["interrupt", "auditor", "everyone"])
def test_a_kill_leaves_nothing_to_repair(samebits, jobs, scenario, tmp_path, victims):
    put(tmp_path, {"best.pt": "finished", "loss.csv": "0,1\n"})
    scenario(WAITING, "train.py")
    before = state_of(tmp_path)
    job = start_waiting(jobs)
    number = signal.SIGINT if victims == "interrupt" else signal.SIGKILL
    jobs.signal(jobs.processes() if victims == "everyone" else [job.pid], number)
    job.communicate(timeout=60)
    assert wait_until(lambda: not jobs.processes())
    assert state_of(tmp_path) == before
    if victims == "everyone":  # the janitor too, so the workspace is left for the next command
        shutil.rmtree(jobs.temporary)
        jobs.temporary.mkdir()


def test_two_audits_at_once_undo_nothing_that_the_user_writes(jobs, scenario, tmp_path):
    put(tmp_path, {"best.pt": "finished", "loss.csv": "0,1\n"})
    scenario(WAITING, "train.py")
    audits = [start_waiting(jobs), start_waiting(jobs)]
    meanwhile = {"best.pt": "better", "loss.csv": "0,1\n1,2\n", "go": ""}
    put(tmp_path, meanwhile)
    for job in audits:
        job.communicate(timeout=60)
        assert job.returncode == 0
    assert {name: (tmp_path / name).read_text() for name in meanwhile} == meanwhile


def test_a_program_that_resumes_by_itself_gets_the_same_error_twice(samebits, scenario):
    source = """
        import json, os, random
        w, start = json.load(open("ckpt.json")) if os.path.exists("ckpt.json") else (1.0, 0)
        for step in range(start, 20):
            w = 0.9 * w + 0.01 * random.random()
            with open("ckpt.json", "w") as file:
                json.dump([w, step + 1], file)
        print("loss", w**2)
    """
    scenario(source, "train.py")
    for _ in range(2):
        (finding,) = samebits.audit("train.py", *TWO_RUNS, status=1)["findings"]
        assert finding["rule"] == "unseeded-rng"


@pytest.mark.parametrize(
    ("command", "runs"),
    [(["run"], 1), (["audit", *ONE_RUN, "--in-place"], 1), (["gate", "--update", *TWO_RUNS], 0)],
    ids=["run", "in-place", "gate"],
)
def test_only_run_and_in_place_write_the_real_files(samebits, scenario, tmp_path, command, runs):
    put(tmp_path, {"log": ""})
    samebits(*command, scenario("open('log', 'a').write('x')\n" + SEEDED, "train.py"), status=0)
    assert (tmp_path / "log").read_text() == "x" * runs


def forbidding(*calls):
    return [*WITHOUT_PRIVILEGE, sys.executable, PROGRAMS / "forbid_calls.py", ",".join(calls)]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the helper knows the numbers of x86-64's calls only")
def test_a_container_may_forbid_mounts_but_not_ptrace(samebits, audit, tmp_path):
    audit("open('new', 'x').close()", under=forbidding("mount", "unshare", "setns", "chroot"))
    report = samebits.audit("train.py", under=forbidding("ptrace"), status=3)
    assert "--in-place" in remark(report, "everything")
    assert not (tmp_path / "new").exists()


READING = "import sys\nassert sys.stdin.read() == '1\\n2\\n' * 5000\n" + SEEDED


@pytest.mark.parametrize(
    "line",
    ['cat rows | "$0" "$@"', '"$0" "$@" < rows', 'cat rows | "$0" gate --update --jobs 2 train.py other.py $3 $4'],
    ids=["pipe", "file", "jobs"],
)
def test_standard_input_reaches_every_run(samebits, tmp_path, line):
    put(tmp_path, {"rows": "1\n2\n" * 5000, "train.py": READING, "other.py": READING})
    samebits("audit", "train.py", *TWO_RUNS, under=["sh", "-c", line], status=0)


def test_a_closed_standard_input_is_empty(audit):
    audit("import sys; assert sys.stdin.read() == ''", under=["sh", "-c", '"$0" "$@" <&-'], timeout=60)


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_input_that_no_run_reads_is_neither_awaited_nor_taken(samebits, scenario, kind):
    reading, writing = os.pipe() if kind == "pipe" else (end.detach() for end in socket.socketpair())
    os.write(writing, b"for the shell")
    command = [samebits.binary, "audit", scenario(SEEDED, "train.py"), *TWO_RUNS]
    subprocess.run(command, stdin=reading, capture_output=True, timeout=60, check=True)
    os.close(writing)
    assert os.read(reading, 100) == b"for the shell"
    os.close(reading)
