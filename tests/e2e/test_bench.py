"""`samebits bench`. The times here are made up, except in the one file that Google Benchmark itself wrote."""

import json
import random
from pathlib import Path

import pytest
from markup import Page, having, markdown_tree, tags_of, text_of

REAL_FILE = Path(__file__).parent / "fixtures" / "google_benchmark_1_7.json"


def runs(name, *times, unit="ns", **more):
    return [
        {"name": name, "run_name": name, "run_type": "iteration", "real_time": time, "time_unit": unit, **more}
        for time in times
    ]


def aggregates(name, repetitions, **times):
    common = {"run_name": name, "run_type": "aggregate", "repetitions": repetitions, "time_unit": "ms"}
    return [
        {"name": f"{name}_{kind}", "aggregate_name": kind, "real_time": time, **common} for kind, time in times.items()
    ]


@pytest.fixture
def results(tmp_path):
    def write(file, *groups, **context):
        entries = [entry for group in groups for entry in group]
        (tmp_path / file).write_text(json.dumps({"context": context, "benchmarks": entries}))
        return file

    return write


@pytest.fixture
def suite(results):
    return results(
        "suite.json",
        runs("exp/samebits/real_time", 900, 1000, 1100, 1000, 50000, items_per_second=2.5e9),
        runs("exp/baseline:expf/repeats:3/real_time", 4, 4, 4, unit="us"),
        runs("exp/baseline:table", 500),
        runs("price/sum/1m/opencl:0/native", 2, 2, unit="ms"),
        runs("price/sum/1m/opencl:0/reproducible/manual_time", 0.003, 0.003, unit="s"),
        cpu="Abacus 9",
        compiler="g++ 12",
    )


def by_name(items):
    return {item["name"]: item for item in items}


def test_ratios_come_from_medians_in_any_unit(samebits, suite):
    report = samebits.json("bench", suite, status=0)
    found = [(one["name"], one["baseline"], one["speedup"], one["spread"]) for one in report["comparisons"]]
    assert found == [("exp", "expf", pytest.approx(4), pytest.approx(0.05)), ("exp", "table", pytest.approx(0.5), None)]
    (price,) = report["prices"]
    assert (price["op"], price["size"], price["device"], price["price"]) == (
        "sum",
        "1m",
        "opencl:0",
        pytest.approx(1.5),
    )
    assert (report["verdict"], report["changes"], report["context"]["cpu"]) == (None, [], "Abacus 9")


def test_every_format_has_the_figures_and_the_machine(samebits, suite):
    text = samebits("bench", suite, status=0).stdout
    markdown = markdown_tree(samebits("bench", "--format", "markdown", suite, status=0).stdout)
    page = Page(samebits("bench", "--format", "html", suite, status=0).stdout).root
    rows = [line.split() for line in text.splitlines()]
    expected = ["exp", "expf", "4.00 µs", "1.00 µs", "4.00×", "±5.0%"]  # noqa: RUF001
    assert " ".join(expected).split() in rows
    for tree in (markdown, page):
        assert expected in [[text_of(cell) for cell in row][:6] for row in tree.iter("tr")]
    for shown in (text, text_of(markdown), text_of(page)):
        assert all(part in shown for part in ("Abacus 9", "g++ 12", "3.00 ms", "2.5G items/s"))


def test_bars_are_logarithmic_and_start_at_one(samebits, suite):
    page = Page(samebits("bench", "--format", "html", suite).stdout).root
    faster, slower = having(page, "bench")[0].iter("rect")
    (start, width), (other_start, other_width) = (
        [float(bar.get(key)[:-1]) for key in ("x", "width")] for bar in (faster, slower)
    )
    assert other_start + other_width == pytest.approx(start, abs=0.02)
    assert width == pytest.approx(2 * other_width, abs=0.02)
    assert not tags_of(page) & {"script", "link", "img"}


def test_arguments_and_threads_must_match(samebits, results):
    file = results(
        "a.json",
        *(runs(f"dot/samebits/64/real_time/threads:{n}", 10 * n) for n in (1, 2)),
        runs("dot/baseline:blas/64/real_time/threads:2", 60),
        runs("plain", 1),
        runs("plain/real_time", 2),
    )
    report = samebits.json("bench", file, status=0)
    assert [(one["name"], one["speedup"]) for one in report["comparisons"]] == [("dot/64/threads:2", pytest.approx(3))]
    assert {"plain", "plain/real_time"} < set(by_name(report["benchmarks"]))


def test_a_file_that_google_benchmark_wrote(samebits):
    assert '"misses": NaN' in REAL_FILE.read_text()
    report = samebits.json("bench", REAL_FILE, status=0)
    found = by_name(report["benchmarks"])
    assert list(found) == ["BM_fill/1024", "BM_fill/65536", "BM_idle/threads:2", "BM_summary", "BM_broken"]
    assert [one["repetitions"] for one in found.values()] == [1, 1, 2, 4, 0]
    assert found["BM_fill/1024"]["seconds"] == pytest.approx(0.8185e-6, rel=1e-3)
    assert (found["BM_idle/threads:2"]["message"], found["BM_idle/threads:2"]["counters"]) == (
        'NaN "quoted"',
        {"misses": 0},
    )
    assert (found["BM_broken"]["outcome"], found["BM_broken"]["message"]) == ("failed", "no device")
    assert report["context"]["caches"] == "L1d 48 KiB, L1i 32 KiB, L2 1024 KiB, L3 32768 KiB"


def test_output_that_powershell_redirected(samebits, tmp_path):
    (tmp_path / "wide.json").write_text(REAL_FILE.read_text(), encoding="utf-16", newline="\r\n")
    assert samebits.json("bench", "wide.json")["benchmarks"] == samebits.json("bench", REAL_FILE)["benchmarks"]


def test_aggregates_alone_and_the_oldest_format(samebits, results):
    old_style = [
        {"name": f"old{suffix}", "real_time": time}
        for suffix, time in [("", 1), ("", 3), ("_mean", 2), ("_stddev", 1.4)]
    ]
    file = results(
        "a.json", aggregates("both", 7, mean=12, median=10, stddev=1, cv=0.1), aggregates("mean", 3, mean=5), old_style
    )
    found = [
        (one["name"], one["seconds"], one["spread"], one["repetitions"])
        for one in samebits.json("bench", file)["benchmarks"]
    ]
    assert found == [
        ("both", pytest.approx(0.01), pytest.approx(0.06745), 7),
        ("mean", pytest.approx(0.005), None, 3),
        ("old", pytest.approx(2e-9), pytest.approx(0.25), 2),
    ]


@pytest.mark.parametrize(
    "baseline",
    [
        runs("a/baseline:b", 5) + runs("a/baseline:b", 0, error_occurred=True, error_message="lost"),
        runs("a/baseline:b", 0, skipped=True, skip_message="absent"),
        runs("a/baseline:b", 0, 0),
        runs("a/baseline:b", float("inf")),
    ],
)
def test_a_run_without_a_time_enters_no_ratio(samebits, results, baseline):
    report = samebits.json("bench", results("a.json", runs("a/samebits", 1), baseline), status=0)
    assert report["comparisons"] == []
    assert report["notes"] == ["a/baseline:b has no time, so it is not compared with a/samebits."]


def test_only_a_change_beyond_noise_and_threshold_counts(samebits, results):
    steady, noisy = [99, 100, 100, 100, 101], [60, 80, 100, 120, 140]
    cases = {"slower": (steady, 1.2), "faster": (steady, 0.8), "slight": (steady, 1.03), "noisy": (noisy, 1.2)}
    old = results("old.json", *(runs(name, *times) for name, (times, _) in cases.items()), runs("gone", 1), cpu="A")
    new = results(
        "new.json",
        *(runs(f"{name}/repeats:5", *(factor * time for time in times)) for name, (times, factor) in cases.items()),
        runs("fresh", 1),
        cpu="B",
    )
    report = samebits.json("bench", old, new, status=0)
    assert [(one["name"], one["verdict"]) for one in report["changes"]] == [
        ("slower", "slower"),
        ("noisy", "unclear"),
        ("faster", "faster"),
        ("slight", "same"),
        ("fresh", "added"),
        ("gone", "missing"),
    ]
    assert (report["verdict"], report["changes"][0]["ratio"]) == ("regressed", pytest.approx(1.2))
    assert report["notes"] == ["The machines differ: cpu is 'A' in old.json and 'B' in new.json."]
    assert (
        "Regressed. new.json against old.json: 1 slower"
        in samebits("bench", "--fail-on-regression", old, new, status=1).stdout
    )
    samebits("bench", "--fail-on-regression", "--threshold", "25%", old, new, status=0)
    samebits("bench", "--fail-on-regression", new, new, status=0)


def test_chance_alone_rarely_makes_a_regression_and_a_real_one_shows(samebits, results):
    chance = random.Random(0)

    def measure(file, mean):
        return results(file, *(runs(f"b{i}", *(chance.gauss(mean, 5) for _ in range(9))) for i in range(500)))

    old = measure("old.json", 100)
    for mean, least, most in [(100, 0, 1), (135, 490, 500)]:
        changes = samebits.json("bench", old, measure("new.json", mean))["changes"]
        assert least <= sum(one["verdict"] == "slower" for one in changes) <= most


def test_earlier_files_are_pooled(samebits, results):
    files = [results(f"{time}.json", runs("a", time, time, time)) for time in (100, 130, 125)]
    samebits("bench", "--fail-on-regression", files[0], files[2], status=1)
    (change,) = samebits.json("bench", "--fail-on-regression", *files, status=0)["changes"]
    assert change["seconds_before"] == pytest.approx(115e-9)


def test_what_cannot_be_compared_does_not_pass(samebits, results):
    old = results("old.json", runs("a", 1), runs("b", 1))
    broken = results("broken.json", runs("a", 1), runs("b", 0, error_occurred=True))
    report = samebits.json("bench", "--fail-on-regression", old, broken, status=3)
    assert "noise of 1 benchmark is not known" in report["notes"][0]
    samebits("bench", "--fail-on-regression", old, results("other.json", runs("c", 1)), status=3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ('{"benchmarks": [\n{"name": "a",', "line 2"),
        ("name,iterations,real_time", "line 1"),
        ("[1]", "no list 'benchmarks'"),
        ('{"benchmarks": []}', "holds no benchmark"),
        ('{"benchmarks": [3]}', "benchmarks[0]: it is not an object"),
        ('{"benchmarks": [{"real_time": 1}]}', "it has no name"),
        ('{"benchmarks": [{"name": "a"}]}', "benchmarks[0], a: it has no 'real_time'"),
        ('{"benchmarks": [{"name": "a", "real_time": "1"}]}', "'real_time' is not a number"),
        ('{"benchmarks": [{"name": "a", "real_time": -1}]}', "-1 is not a possible time"),
        ('{"benchmarks": [{"name": "a", "real_time": 1e999}]}', "overflow"),
        ('{"benchmarks": [{"name": "a", "real_time": 1, "time_unit": "h"}]}', "time unit 'h'"),
        ("[" * 1000, "nested too deeply"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_bad_file_is_named_with_its_cause(samebits, tmp_path, text, cause):
    (tmp_path / "bad.json").write_text(text)
    result = samebits("bench", "bad.json", status=2)
    assert result.stdout == ""
    assert "bad.json: " in result.stderr and cause in result.stderr


def test_bad_usage(samebits, suite):
    for arguments, cause in [
        ([], "one or more JSON files"),
        (["absent.json"], "absent.json: cannot read it"),
        (["--fail-on-regression", suite], "needs two files"),
        (["--threshold=nan", suite], "not a percentage"),
        (["--format", "sarif", suite], "unknown format"),
        (["--output", suite, suite], "will not replace the results"),
    ]:
        assert cause in samebits("bench", *arguments, status=2).stderr


def test_names_stay_text(samebits, results):
    name, shown = "<img src=x>|*b*[l](0){0}\x1b[2J\n# h", r"<img src=x>|*b*[l](0){0}\x1b[2J\x0a# h"
    groups = runs(f"{name}/samebits", 1e-20, 1e20, label=name, **{name: 1}), runs(f"{name}/baseline:{name}", 1e30)
    files = results("a.json", *groups, cpu=name, **{name: name}), results("b.json", *groups, cpu="B", **{name: name})
    text = samebits("bench", *files, status=0).stdout
    assert shown in text and "\x1b" not in text
    for form, parse in [("markdown", markdown_tree), ("html", lambda page: Page(page).root)]:
        tree = parse(samebits("bench", "--format", form, *files, status=0).stdout)
        assert text_of(tree).count(shown) == text.count(shown)
        assert not tags_of(tree) & {"img", "em", "a"}
