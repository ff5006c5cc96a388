"""`run --pin` makes an unseeded program reproducible. These programs need only the standard library."""

import json
import random
import sys

import pytest

UNSEEDED = """
    import json, multiprocessing, os, random, secrets, subprocess, sys, tempfile, time, uuid

    at_import = random.Random()

    def draw(_):
        return [random.random(), random.Random().random()]

    def report(queue):
        queue.put([random.random(), at_import.random()])

    if __name__ == "__main__":
        values = [random.random(), at_import.random(), random.Random().random(), random.SystemRandom().random()]
        values += [random.Random(seed).random() for seed in (int(time.time()), time.time_ns() % 2**32, time.time())]
        values.append(int.from_bytes(os.urandom(6), "big"))
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(2) as pool:
                values += sum(pool.map(draw, range(4), 1), [])
        for _ in range(2):
            context = multiprocessing.get_context("spawn")
            context.Process(target=report, args=(queue := context.SimpleQueue(),)).start()
            values += queue.get()
        for rank in "01":
            code = [sys.executable, "-c", "import random; print(random.random())"]
            values.append(float(subprocess.check_output(code, env={**os.environ, "RANK": rank})))
        print(json.dumps({
            "values": values,
            "given": random.Random(12345).random(),
            "fixed": [hash("a"), os.listdir("data"), os.environ["OMP_NUM_THREADS"]],
            "real": [secrets.token_hex(), secrets.randbits(64), secrets.randbelow(2**60), str(uuid.uuid4()),
                     tempfile.mktemp(), time.time()],
        }))
"""


@pytest.fixture
def pinned(samebits, scenario, tmp_path):
    for name in "cadb":
        scenario("", f"data/{name}")
    path = scenario(UNSEEDED, "train.py")

    def run(*options):
        output = samebits("run", "--pin", "--python", sys.executable, *options, path, status=0).stdout
        return json.loads(output.splitlines()[0])

    return run


def test_pinned_runs_agree_and_keep_real_secrets(pinned):
    first, again, other = pinned(), pinned("--seed", 0, "--record", "results"), pinned("--seed", 1)
    assert (first["values"], first["fixed"]) == (again["values"], again["fixed"])
    assert first["fixed"][1:] == [["a", "b", "c", "d"], "1"]
    assert len({*first["values"], *other["values"]}) == 2 * len(first["values"])
    assert first["given"] == other["given"] == random.Random(12345).random()
    assert all(one != two for one, two in zip(first["real"], again["real"], strict=True))


def test_a_scenario_without_a_seed_is_pinned_too(samebits, scenario):
    path = scenario('sb.scenario { seeding = "tensorflow", seed = false }\nsb.metric("x", sb.random.normal({ 8 }))')
    assert samebits.run(path)["digest"] != samebits.run(path)["digest"]
    assert samebits.run("--pin", path)["digest"] == samebits.run("--pin", path)["digest"]
