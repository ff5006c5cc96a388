"""Datasets and data files, as scenarios use them."""

import re
import struct

import pytest


def batches(samebits, scenario, pipeline, *arguments, epochs=1):
    script = f"""
        local dataset = sb.data.dataset(sb.arange(7)){pipeline}
        for _ = 1, {epochs} do
          for x in dataset:each() do sb.metric("x", x) end
        end
    """
    return samebits.metrics(scenario(script), *arguments)["x"]


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        (":batch(3)", [[0, 1, 2], [3, 4, 5], [6]]),
        (":batch(3, { drop_remainder = true })", [[0, 1, 2], [3, 4, 5]]),
        (":repeated(2):batch(5)", [[0, 1, 2, 3, 4], [5, 6, 0, 1, 2], [3, 4, 5, 6]]),
        (":shard(3, 1)", [[1], [4]]),
        (":map(function(x) return x * x end):cache():batch(4)", [[0, 1, 4, 9], [16, 25, 36]]),
        (":workers(3, function(d, i, n) return d:shard(n, i):batch(2) end)", [[0, 3], [1, 4], [2, 5], [6]]),
        (":workers(2, function(d, i) return d:shard(7 - 4 * i, i) end)", [[0], [1], [4]]),
    ],
)
def test_pipelines(samebits, scenario, pipeline, expected):
    assert batches(samebits, scenario, pipeline) == expected


def test_shuffles_follow_the_epoch_and_the_seed(samebits, scenario):
    first, second = batches(samebits, scenario, ":shuffle():batch(7)", epochs=2)
    assert sorted(first) == sorted(second) == list(range(7))
    assert first != second
    assert batches(samebits, scenario, ":shuffle():batch(7)", "--seed", "5") != [first]
    for frozen in (":shuffle { reshuffle = false }:batch(7)", ":shuffle():cache():batch(7)"):
        assert batches(samebits, scenario, frozen, epochs=2) == [first, first]


def test_loader_ends_each_epoch_once(samebits, scenario):
    script = """
        local loader = sb.data.dataset(sb.arange(3)):batch(2):loader()
        for _ = 1, 2 do
          for x in loader do sb.metric("x", x) end
        end
    """
    assert samebits.metrics(scenario(script))["x"] == [[0, 1], [2], [0, 1], [2]]


NOISE = ":map(function(x) return x + sb.random.normal(x:shape()) end)"


@pytest.mark.parametrize(
    ("pipeline", "faulty"),
    [
        (":batch(4)", False),
        (":cache():shuffle():batch(4)" + NOISE, False),
        (":shuffle { reshuffle = false }:batch(4)", False),
        (":shuffle():workers(2, function(d, i, n) return d:shard(n, i):batch(4) end)", False),
        (":shuffle():cache():batch(4)", True),
        (":batch(4)" + NOISE + ":cache()", True),
        (":workers(2, function(d) return d:batch(4) end)", True),
    ],
)
def test_audit_tells_faulty_pipelines_from_sound_ones(samebits, scenario, no_opencl, pipeline, faulty):
    script = f"""
        local data = sb.data.dataset(sb.random.normal {{ 32, 2 }})
        local loader = data{pipeline}:repeated():loader()
        local checkpoint = sb.checkpoint("position", {{ loader }})
        checkpoint:restore()
        for step in sb.steps(32) do
          sb.metric("x", loader:next())
          if step == 10 and {str(not faulty).lower()} then checkpoint:save() end
        end
    """
    findings = samebits.audit(scenario(script), status=int(faulty), env=no_opencl)["findings"]
    assert [finding["rule"] for finding in findings] == ["repeated-sample"] * faulty
    assert all(2 in [place["line"] for place in (finding["location"], *finding["related"])] for finding in findings)


def test_files_lie_beside_the_scenario(samebits, scenario):
    path = scenario(
        """
        local table, names = sb.data.csv("doses.csv", { missing = "drop", categories = { [2] = { "no", "yes" } } })
        assert(names[1] == "Dose" and #names == 3)
        sb.metric("table", table)
        sb.metric("mass", sb.data.csv("doses.csv", { column = "mass", missing = -1, dtype = "int64" }))
        sb.metric("array", sb.data.npy("array.npy", { dtype = "float32" }) / 2)
        """,
        "project/train.lua",
    )
    (path.parent / "doses.csv").write_text("Trial\r\nDose;Mass;Cured\r\n1,5;70;yes\r\n2;?;no\r\n", encoding="utf-16")
    header = b"{'descr': '>i2', 'fortran_order': False, 'shape': (2,), }\n"
    (path.parent / "array.npy").write_bytes(
        b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + b"\0\1\xff\xfd"
    )
    got = [(metric["shape"], metric["values"]) for metric in samebits.run(path)["metrics"]]
    assert got == [([1, 3], [1.5, 70, 1]), ([2], [70, -1]), ([2], [0.5, -1.5])]


def test_bad_cell_names_both_files(samebits, scenario):
    scenario("a,b\n1,2\n3,four\n", "table.csv")
    message = samebits("run", scenario('sb.data.csv("table.csv")'), status=2).stderr
    assert "scenario.lua:1" in message
    assert "table.csv:3: 'four' in column 'b' is not a number" in message


def test_the_manuals_example_learns(samebits, scenario, root):
    rows = [
        f"{k},{i % 3},{2 * k},1,{name}"
        for k, name in enumerate(["setosa", "versicolor", "virginica"])
        for i in range(16)
    ]
    scenario("\n".join(["a,b,c,d,species", *rows]), "iris.csv")
    example = re.search(r"```lua\n(.*?)```", (root / "docs" / "training.md").read_text(), re.DOTALL)[1]
    losses = samebits.metrics(scenario(example))["loss"]
    assert losses[-1][0] < losses[0][0] / 2


@pytest.mark.parametrize(
    ("rows", "pipeline", "epoch", "rules"),
    [
        (32, ":shuffle():batch(8)", "epoch", []),
        (32, ":shuffle():batch(8)", "0", ["repeated-sample"]),
        (2, ":shuffle()", "epoch", []),  # the order repeats by chance, and an example's features are not rows
        (4, ":repeated(3):shuffle()", "epoch", []),
    ],
)
def test_audit_judges_the_order_of_epochs(samebits, scenario, no_opencl, rows, pipeline, epoch, rules):
    script = f"""
        local dataset = sb.data.dataset(sb.random.normal {{ {rows}, 40 }}){pipeline}
        for epoch in sb.steps(5) do
          for x in dataset:each({epoch}) do sb.metric("x", x) end
        end
    """
    assert [finding["rule"] for finding in samebits.audit(scenario(script), env=no_opencl)["findings"]] == rules
