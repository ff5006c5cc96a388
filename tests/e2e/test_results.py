"""Results are all that a program leaves, but no timing or name. These programs need only the standard library."""

import sys

import pytest


@pytest.fixture
def audit(samebits, scenario):
    """Gives each warning and error as (rule, line), and keeps the report."""

    def run(source, *options):
        run.report = samebits.audit("--python", sys.executable, *options, scenario(source, "train.py").name)
        assert run.report["verdict"] != "incomplete", run.report
        found = [finding for finding in run.report["findings"] if finding["severity"] != "note"]
        return [(finding["rule"], finding["location"]["line"]) for finding in found]

    return run


@pytest.mark.parametrize(
    "shown",
    [
        "print('correct:', value, 'of many')",
        "print('loss', value / 7, file=sys.stderr)",
        "logging.warning('%s', value)",
        "print(''.join('abcdefghij'[int(digit)] for digit in str(value)))",
        "sys.stdout = open('train.log', 'w'); print(value)",
        "os.write(1, b'%d\\n' % value)",
        "json.dump({'loss': value}, open('result.json', 'w'))",
        "pickle.dump({'weights': [value]}, open('model.pkl', 'wb'))",
        "subprocess.run(f'echo {value} > result.txt', shell=True)",
    ],
)
def test_entropy_is_found_however_the_result_leaves(audit, shown):
    source = f"import json, logging, os, pickle, subprocess, sys\nvalue = int.from_bytes(os.urandom(6), 'big')\n{shown}"
    assert audit(source, "--vary=rerun") == [("unseeded-rng", 2)]
    assert audit.report["findings"][0]["evidence"]["pinned"] is True


@pytest.mark.parametrize(
    "start",
    [
        "with multiprocessing.Pool(2) as pool: pool.map(train, [1, 2, 3])",
        "with multiprocessing.get_context('spawn').Pool(2) as pool: pool.map(train, [1, 2, 3])",
        "(process := multiprocessing.Process(target=train, args=(1,))).start(); process.join()",
        "with concurrent.futures.ThreadPoolExecutor(2) as pool: list(pool.map(train, [1, 2, 3]))",
    ],
)
@pytest.mark.parametrize(("seed", "expected"), [("", [("unseeded-rng", 3)]), ("rate", [])])
def test_what_a_worker_prints_is_a_result(audit, start, seed, expected):
    source = f"""
        import concurrent.futures, multiprocessing, random, sys
        def train(rate):
            sys.stdout.write(f"{{rate}} {{random.Random({seed}).random()}}\\n")
        if __name__ == "__main__":
            {start}
    """
    assert audit(source, "--vary=rerun") == expected


def test_a_helpers_seeding_is_shown_with_the_line_that_calls_it(samebits, scenario):
    source = """
        import random
        def make(seed=None):
            return random.Random(seed)
        rng = make()
        open("noise.txt", "w").write(str(rng.random()))
        print("done")
    """
    report = samebits.audit("--vary=rerun", "--python", sys.executable, scenario(source, "train.py").name, status=1)
    (finding,) = report["findings"]
    assert finding["message"] == "random draws from a random.Random, which was seeded from entropy"
    assert [place["line"] for place in (finding["location"], *finding["related"])] == [5, 3, 4]
    assert report["coverage"]["results"] == 2


def test_threads_whose_first_draws_meet_repeat_nothing(audit):
    source = """
        import random, threading, time
        class Slow(list):
            def __len__(self):
                time.sleep(0.05)  # within the draw, before it reads the stream
                return super().__len__()
        rng, total = random.Random(0), []
        threads = [threading.Thread(target=lambda: total.extend(rng.choices(Slow(range(99)), k=9))) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        print(sum(total) / 7)
    """
    assert audit(source) == []


def test_a_written_file_is_named(audit):
    source = """
        import json
        labels = {"cat", "dog", "bird", "fish", "ant", "bee", "cow"}
        json.dump({label: index for index, label in enumerate(labels)}, open("labels.json", "w"))
    """
    assert audit(source, "--vary=hash-seed") == [("unstable-input", 3)]
    assert "labels.json" in audit.report["findings"][0]["message"]


def test_timings_names_and_progress_bars_are_no_results(audit):
    source = """
        import datetime, gzip, logging, os, random, resource, secrets, sys, tempfile, time, uuid
        logging.basicConfig(format="%(asctime)s %(process)d %(message)s", handlers=[
            logging.StreamHandler(), logging.FileHandler(time.strftime("%Y%m%d-%H%M%S.log"))])
        start, loss = time.perf_counter(), random.Random(0).random()
        with tempfile.TemporaryDirectory() as folder:
            print("run", uuid.uuid4().hex[:8], secrets.token_hex(8), folder, os.getpid(), object(), {"a", "b", "c"})
        for part in range(3):
            sys.stderr.write(f"\\r{part}/3 {id(sys)}")
        logging.warning("\\nloss %s in %s s", loss, time.perf_counter() - start)
        print(datetime.datetime.now(), resource.getrusage(0).ru_utime, os.environ.get("OMP_NUM_THREADS", "2"), loss)
        with gzip.open("cache.gz", "wt") as cache:
            cache.write(f"{loss}")
        open(f"{uuid.uuid4()}.txt", "w").write(f"{loss} {time.time()}")
    """
    assert audit(source, "--vary=rerun,hash-seed,memory-fill,recording") == []
    assert [run["factor"] for run in audit.report["runs"]] == ["baseline", "rerun", "clock"]


def test_a_timing_on_the_same_line_hides_no_cause(audit):
    source = """
        import time
        start = time.time()
        words = list({"warm", "funny", "clever", "dull", "slow", "long", "flat"})
        print([words.index(word) for word in sorted(words)], time.time() - start)
    """
    assert audit(source, "--vary=rerun,hash-seed") == [("unstable-input", 3)]


def test_one_audit_reports_every_independent_cause(audit, tmp_path):
    for name in "abcde":
        (tmp_path / "data").mkdir(exist_ok=True)
        (tmp_path / "data" / name).touch()
    source = """
        import os, random, time
        unused = random.Random().random()
        noise = random.random()
        jitter = random.Random(int(time.time())).random()
        words = list({"warm", "funny", "clever", "dull", "slow", "long", "flat"})
        files = os.listdir("data")
        print(noise, jitter, "".join(words), "".join(files))
    """
    expected = [("unseeded-rng", 3), ("unseeded-rng", 4), ("unstable-input", 5), ("unstable-input", 6)]
    assert sorted(audit(source)) == expected


def test_a_metric_that_depends_on_the_date_is_found(audit):
    source = """
        import datetime, samebits
        age = (datetime.date.today() - datetime.date(2020, 1, 1)).days
        samebits.metric("age", age)
    """
    assert audit(source, "--vary=rerun") == [("unstable-input", 2)]


def test_a_time_limit_that_is_never_reached_raises_nothing(audit):
    source = """
        import samebits, time
        deadline = time.time() + 100
        for step in range(5):
            if time.time() > deadline:
                break
            samebits.metric("step", step)
    """
    assert audit(source, "--vary=rerun") == []


def test_a_saved_state_that_nothing_draws_from_raises_nothing(audit):
    source = "import pickle, random\nprint(0.5)\npickle.dump({'rng': random.getstate()}, open('last.pkl', 'wb'))"
    assert audit(source, "--vary=rerun") == []


def test_a_set_of_two_needs_only_one_other_hash_seed(audit):
    source = "classes = list({'no', 'yes'})\nprint(classes.index('no'))"
    assert audit(source, "--vary=hash-seed") == [("unstable-input", 1)]
    assert len(audit.report["runs"]) == 2


AGENT = """
    import random

    class Agent:
        pass

    agent = Agent()
    agent.values = {{}}
    for episode in range(30):
        {seeding}
        for step in range(5):
            agent.values[episode, step] = random.random()
    print("done")
"""


@pytest.mark.parametrize(
    ("seeding", "expected"),
    [("pass", [("unseeded-rng", 11)]), ("random.seed(0)", [("repeated-sample", 11)]), ("random.seed(episode)", [])],
)
def test_a_program_that_shows_no_number_is_known_by_its_objects(audit, seeding, expected):
    assert audit(AGENT.format(seeding=seeding), "--vary=rerun") == expected


def test_a_generator_that_a_pools_workers_copy_is_one_error(audit):
    source = """
        import multiprocessing, random, time
        rng = random.Random(0)
        def simulate(_):
            time.sleep(0.01)
            return rng.random()
        with multiprocessing.get_context("fork").Pool(3) as pool:
            print(sum(value * index for index, value in enumerate(pool.map(simulate, range(40), 1))))
    """
    assert audit(source, "--vary=rerun") == [("repeated-sample", 5)]
    assert audit.report["findings"][0]["severity"] == "error"


def test_the_last_of_thousands_of_files_is_a_result(audit):
    source = "for n in range(4200): open(f'{n}.txt', 'w').write('same')\nopen('z.txt', 'w').write(str(hash('a')))"
    assert audit(source, "--vary=hash-seed") == [("unstable-input", 2)]
