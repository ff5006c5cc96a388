"""The recorder's interventions and results, as objects in this process. No hook is installed."""

import array
import importlib
import os
import sys
import time
from types import SimpleNamespace

import pytest
from test_native_recorder import parts  # noqa: F401


@pytest.fixture
def module(parts):  # noqa: F811
    return lambda name: importlib.import_module("samebits." + name)


@pytest.fixture
def recorder(module, tmp_path, monkeypatch):
    """Makes a recorder under the settings given. The events that it would write are in its `events`."""

    def make(rank=-1, **settings):
        for name in [name for name in os.environ if name.startswith("SAMEBITS_")]:
            monkeypatch.delenv(name)
        for name, value in {"trace_dir": tmp_path, "readings": tmp_path, **settings}.items():
            monkeypatch.setenv("SAMEBITS_" + name.upper(), str(value))
        made = module("recorder.core").Recorder(module("recorder.settings").Settings(), "", "main", rank)
        made.events = []
        made.trace.emit = lambda event, **fields: made.events.append(SimpleNamespace(event=event, **fields))
        return made

    return make


def seeds(recorder):
    return [recorder.entropy.seed(family) for family in ("numpy", "numpy", "random")]


def test_pinned_seeds_repeat_only_for_the_same_run_seed_and_rank(recorder):
    first = seeds(recorder(pin="run", pin_seed=3))
    assert first == seeds(recorder(pin="run", pin_seed=3))
    others = [recorder(pin="run", pin_seed=4), recorder(1, pin="run", pin_seed=3)]
    assert len({*first, *(seed for other in others for seed in seeds(other))}) == 9


def test_another_library_does_not_shift_a_librarys_seeds(recorder):
    busy = recorder(pin="run")
    busy.entropy.seed("random")
    assert busy.entropy.seed("numpy") == recorder(pin="run").entropy.seed("numpy")


@pytest.mark.parametrize(("pin", "replaced"), [("", []), ("audit", ["none"]), ("run", ["none", "clock"])])
def test_which_seeds_are_replaced(recorder, pin, replaced):
    entropy = recorder(pin=pin).entropy
    given = {"none": None, "clock": int(time.time()), "fixed": 20240101}
    assert [name for name, seed in given.items() if entropy.replace(seed, "numpy", 32) != seed] == replaced


def test_seeds_made_from_a_reading_are_told_from_constants(recorder):
    clock = recorder().clock
    reading = clock.read("time", lambda: 1_500_000_123.654321, 1)
    made = [int(reading) + 3, int(reading * 1000) % 2**32, int(reading * 1e6) % 10**8, 654321, [7, int(reading)]]
    assert all(map(clock.explains, made))
    assert not any(map(clock.explains, [0, 42, 123, 1337, 12345, 20240101, 2**31 - 1, "1500000123", None]))


def readings(recorder, real):
    return [recorder.clock.read("time", lambda value=value: value, 1) for value in real]


def test_a_replayed_clock_gives_the_baselines_readings_and_then_goes_on(recorder):
    baseline = recorder(clock="record")
    assert readings(baseline, [10.0, 12.5]) == [10.0, 12.5]
    baseline.on_finish[0]()
    first, second, beyond = readings(recorder(clock="replay"), [900.0, 901.0, 902.0])
    assert (first, second) == (10.0, 12.5)
    assert 12.5 < beyond < 800


def test_a_varied_clock_changes_durations_and_a_shifted_one_only_dates(recorder):
    start, end = readings(recorder(clock="vary"), [10.0, 11.0])
    assert start > 365 * 86400 and end - start > 60
    start, end = readings(recorder(clock="shift"), [10.0, 11.0])
    assert start > 365 * 86400 and end - start == pytest.approx(1)


def draw(module, recorder, calls):
    """Makes a draw of a generator that counts, whose other values are negative."""
    generators, native = recorder.generators, module("recorder.native")
    generator = module("recorder.generators").Generator("counter", "a counter", generators.origin(1))
    state = SimpleNamespace(count=0)

    def call():
        state.count += 1
        return state.count

    def record(result, before, after):
        address = module("recorder.generators").sequential(before, after)
        return generators.host_draw(generator, "count", address, result, native.Purpose.GENERAL)

    return [
        generators.observe(generator, call, lambda: state.count, record, lambda result, _: -result)
        for _ in range(calls)
    ]


def test_a_replay_changes_only_the_listed_draw_and_the_stream_advances_as_usual(module, recorder, tmp_path):
    results, settings = [], {}
    for _ in range(2):
        made = recorder(**settings)
        results.append(draw(module, made, 3))
        handles = [event.handle for event in made.events if event.event == "draw"]
        (tmp_path / "handles").write_bytes(array.array("Q", handles[1:2]).tobytes())
        settings = {"perturb": tmp_path / "handles"}
    assert results == [[1, 2, 3], [1, -2, 3]]


def test_a_perturbed_draw_is_made_until_it_differs(recorder):
    coins = iter([1, 1, 0, 1])
    assert recorder().generators.perturbation.other_values(9, 1, lambda seed: next(coins), lambda coin: coin) == 0


@pytest.mark.parametrize(("first_row", "expected"), [(0, [7, 8, 9]), (1, [7, 2, 3])])
def test_only_the_first_row_changes_where_that_is_asked(recorder, first_row, expected):
    other = [7, 8, 9]
    recorder(perturb_first_row=first_row).generators.perturbation.keep_rest(other, [1, 2, 3])
    assert other == expected


@pytest.fixture
def printed(module, recorder, tmp_path):
    """Prints to a stream that the recorder follows, and gives the lines that it recorded."""
    made = recorder()
    with open(tmp_path / "stream", "w") as stream:
        module("adapters.host.output")._Output(made).follow(stream)
        yield stream, lambda: [event for event in made.events if event.event == "write"]


def test_text_is_recorded_line_by_line_without_progress_bars(printed):
    stream, lines = printed
    print("loss", 1, end=" ", file=stream)
    print("of", {"b", "a"}, "\n\nnext", file=stream)
    print("\r10%", end="", flush=True, file=stream)
    print("\r100%", file=stream)
    assert [line.text.strip() for line in lines()] == ["loss 1 of {'a', 'b'}", "next"]
    assert not any(line.by_library for line in lines())


def test_a_rounded_number_is_recorded_in_full(printed):
    stream, lines = printed
    loss, unrelated = 0.12345678, 0.5
    print(f"{loss:.4f} {unrelated}", file=stream)
    assert lines()[0].exact == [loss]


def test_what_is_saved_is_digested_by_value(module):
    def stored(value, names=()):
        return module("adapters.host.saved").stored(value, list(names), set())

    model = SimpleNamespace(weights=[1.0, 2.0], tags={"a", "b"})
    model.itself = model
    twin = SimpleNamespace(tags={"b", "a"}, weights=[1.0, 2.0])
    twin.itself = twin
    assert stored(model) == stored(twin) != stored(SimpleNamespace(weights=[1.0, 2.5], tags={"a", "b"}))
    assert stored({"out": "run-k3x9qzb1"}, ["k3x9qzb1"]) == stored({"out": "run-0p0p0p0p"}, ["0p0p0p0p"])


def test_lines_are_followed_by_the_objects_that_they_bind(module, recorder):
    made = recorder()
    recorded = []
    made.trace.op = lambda site, *args, **fields: recorded.append((site.op, site.line.line, fields["elements"]))

    def prepare():
        words = ["b", "a"]
        words.sort()
        return len(words)

    tracer = sys.gettrace()
    sys.settrace(module("adapters.host.statements")._Statements(made).tracer)
    prepare()
    sys.settrace(tracer)
    first = prepare.__code__.co_firstlineno
    assert [entry[:2] for entry in recorded[:2]] == [("assign words", first + 1), ("assign words", first + 2)]
    assert recorded[0][2] == recorded[1][2]
