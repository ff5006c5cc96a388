"""Graph mode is a real graph, and gives eager mode's bits."""

import json
from collections import Counter

import pytest


def events(samebits, path, *arguments):
    """The events of one run, each with the `op` of its site."""
    folder = path.parent / "-".join(("trace", *arguments))
    samebits("run", path, "--trace", folder, *arguments, status=0)
    return [json.loads(line) for line in samebits("show", "--format", "json", folder, status=0).stdout.splitlines()]


def executed(samebits, path, *arguments):
    recorded = events(samebits, path, *arguments)
    ops = {event["id"]: event["op"] for event in recorded if event["event"] == "site"}
    return [(ops[event["site"]], event) for event in recorded if event["event"] in ("op", "draw")]


def test_a_function_is_traced_once_for_each_signature(samebits, scenario):
    path = scenario("""
        local traces = 0
        local f = sb.graph(function(x) traces = traces + 1 return x end)
        local w = sb.variable("w", 1)
        for step in sb.steps(3) do
          f(sb.full({ 2 }, step)) f(sb.ones({ 3 })) f(sb.ones({ 2 }, { dtype = "int32" }))
          f(sb.key(step)) f({ a = sb.full({}, step) }) f(w) f(1) f(1.0) f("1")
        end
        sb.metric("traces", traces)
    """)
    assert samebits.metrics(path, "--mode", "graph")["traces"] == [[9]]
    assert samebits.metrics(path, "--mode", "eager")["traces"] == [[27]]


def test_dead_code_is_removed_and_chains_are_fused_but_draws_stay(samebits, scenario):
    path = scenario("""
        sb.metric("y", sb.graph(function(x)
          sb.matmul(sb.random.normal({ 2, 2 }), x)
          return sb.tanh(sb.exp(x) + 1) * 2
        end)(sb.ones({ 2, 2 })))
    """)
    assert [op for op, _ in executed(samebits, path, "--mode", "eager")] == [
        *("normal", "matmul", "exp", "add", "tanh", "multiply")
    ]
    (draw, _), (op, fused) = executed(samebits, path, "--mode", "graph")
    assert (draw, op, len(fused["replaces"])) == ("normal", "multiply", 3)


def test_common_subexpressions_are_merged_but_draws_are_not(samebits, scenario):
    path = scenario("""
        local a, b, same = sb.graph(function(x)
          local first = sb.matmul(x, x)
          return sb.random.uniform({}), sb.random.uniform({}), first - sb.matmul(x, x)
        end)(sb.ones({ 2, 2 }))
        assert(a:item() ~= b:item() and sb.sum(same):item() == 0)
    """)

    def probed_products(mode):  # every op's first execution is probed
        recorded = events(samebits, path, "--mode", mode)
        return sum(
            event["event"] == "probe" and event["accumulates"] and event["output"]["shape"] == [2, 2]
            for event in recorded
        )

    assert (probed_products("eager"), probed_products("graph")) == (2, 1)


# Each defines `step(x)`, a graph function of a [4] tensor, and may use the variable `w`.
PROGRAMS = {
    "read after write": """
        local step = sb.graph(function(x)
          local before = w * x
          w:assign(w + 1)
          return before + w * x
        end)""",
    "draws on the taken arm only": """
        local step = sb.graph(function(x)
          local noise = sb.cond(positive(x), function() return sb.random.normal({ 4 }) end, function() return x end)
          return noise + sb.random.uniform({ 4 })
        end)""",
    "gradient through nested arms": """
        local step = sb.graph(function(x)
          local grads = sb.grad({ w }, function()
            local h = sb.tanh(w * x)
            local y = sb.cond(positive(x), function()
              return sb.cond(positive(h), function() return h end, function() return h * h + w end)
            end, function() return x end)
            return sb.sum(y * h + sb.exp(y) * w)
          end)
          w:assign(w - 0.1 * grads[1])
          return grads[1]
        end)""",
    "an arm not taken sends no NaN back": """
        local step = sb.graph(function(x)
          return sb.grad({ w }, function()
            local poison = sb.sqrt(-w * w - 1)
            return sb.sum(sb.cond(sb.less(sb.sum(x), 1e9), function() return w * x end, function() return poison end))
          end)[1]
        end)""",
    "a tape around a graph": """
        local inner = sb.graph(function(x)
          return sb.cond(positive(x), function() return w * x + w * x end, function() return sb.exp(w) end)
        end)
        local function step(x)
          return sb.grad({ w }, function() return sb.sum(inner(x) * inner(x * w)) end)[1]
        end""",
    "nested graphs that close over tensors": """
        local square = sb.graph(function(x) return x * x + sb.random.normal({ 4 }) end)
        local step = sb.graph(function(x)
          local shifted = sb.graph(function(y) return square(y) + x end)
          return shifted(w) + shifted(square(x))
        end)""",
    "loops": """
        local step = sb.graph(function(x)
          local grads = sb.grad({ w }, function()
            return sb.sum(sb.loop(3, function(i, h) return sb.tanh(h * w + x * i) end, x))
          end)
          local _, total = sb.while_loop(function(n) return sb.less(n, sb.max(x) * 3) end, function(n, sum)
            w:assign(w * 0.99)
            return n + 1, sum + sb.random.uniform({ 4 }) * w
          end, 0, grads[1])
          return total + w
        end)""",
    "a while loop under a tape": """
        local grow = sb.graph(function(x)
          local function small(h) return sb.less(sb.sum(h * h), 50) end
          return sb.while_loop(small, function(h) return h * (2 + w * w) end, x)
        end)
        local function step(x) return sb.grad({ w }, function() return sb.sum(grow(x)) end)[1] end""",
    "lazy variables draw once": """
        local late, rare
        local step = sb.graph(function(x)
          late = late or sb.variable("late", 2 * sb.random.normal({ 4 }))
          sb.cond(positive(x), function()
            rare = rare or sb.variable("rare", sb.random.normal({ 4 }))
            rare:assign(rare + x)
          end)
          return late + sb.random.normal({ 4 })
        end)""",
    "keys and seeds": """
        local keyed = sb.graph(function(key, n)
          local a, b = key:fold(n):split(2)
          sb.random.set_seed(9)
          return sb.random.normal({ 4 }, { key = a }) + sb.random.normal({ 4 }, { key = b }) + sb.random.normal({ 4 })
        end)
        local function step() return keyed(sb.key(3), sb.tensor(sb.step(), { dtype = "int32" })) end""",
}


def training(program):
    return f"""
        sb.scenario {{ numerics = "reproducible" }}
        local w = sb.variable("w", sb.random.normal({{ 4 }}))
        local function positive(x) return sb.greater(sb.sum(x), 0) end
        {program}
        for _ in sb.steps(12) do
          local result = step(sb.random.normal({{ 4 }}))
          assert(sb.all(sb.isfinite(result)):item())
          sb.metric("result", result)
        end
    """


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_mode_and_device_gives_the_same_bits(samebits, scenario, name):
    report = samebits.audit(
        "--vary", "mode,device", "--require", "opencl", scenario(training(PROGRAMS[name])), status=0
    )
    assert report["findings"] == []
    assert len({run["digest"] for run in report["runs"]}) == 1


@pytest.mark.parametrize("name", PROGRAMS)
def test_an_op_has_one_identity_in_both_modes(samebits, scenario, name):
    path = scenario(training(PROGRAMS[name]))

    def results(mode):
        ran = executed(samebits, path, "--mode", mode)
        return Counter((e["step"], e["identity"], op, e.get("output", e.get("value"))["digest"]) for op, e in ran)

    eager, graph = results("eager"), results("graph")
    assert len({key[:2] for key in eager}) == eager.total()
    eager_identities = {key[:2] for key in eager}
    shared = [key for key in graph if key[:2] in eager_identities]
    assert all(key in eager for key in shared)
    # A graph may also run the cheap parts of a gradient whose arm was not taken.
    assert len(shared) > 0.9 * len(graph)


def test_gradients_through_control_flow_match_finite_differences(samebits, scenario):
    path = scenario("""
        local function loss(w)
          local h = sb.loop(3, function(_, h)
            return sb.cond(sb.greater(h, 1), function() return sb.sin(h) * w end, function() return h * h + w end)
          end, w)
          return h * w
        end
        local gradient = sb.graph(function(w) return sb.grad({ w }, function() return loss(w) end)[1] end)
        for _, at in ipairs { -1.3, 0.2, 0.7, 1.9 } do
          local w = sb.tensor(at, { dtype = "float64" })
          sb.metric("pair", sb.stack { gradient(w), (loss(w + 1e-6) - loss(w - 1e-6)) / 2e-6 })
        end
    """)
    for exact, estimated in samebits.metrics(path)["pair"]:
        assert exact == pytest.approx(estimated, rel=1e-6)


def test_recording_changes_no_result(samebits, root, tmp_path):
    path = root / "scenarios" / "examples" / "clean_mlp.lua"
    assert samebits.run(path, "--trace", tmp_path / "trace")["digest"] == samebits.run(path)["digest"]


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_events_held_back_for_a_device_are_those_of_the_cpu(samebits, scenario, mode):
    """One step outgrows the number of events that are held, one their bytes, and the last ends in an error."""
    path = scenario("""
        sb.scenario { numerics = "reproducible" }
        local w = sb.variable("w", sb.zeros({ 8 }))
        local nudge = sb.graph(function() w:assign(w * 0.5 + sb.random.normal({ 8 })) end)
        for step in sb.steps(3) do
          for _ = 1, step == 0 and 200 or 2 do nudge() end
          if step == 1 then sb.metric("large", sb.sum(sb.random.uniform({ 3 << 20 }) + 1)) end
          sb.device("cpu", nudge)
          nudge()
          assert(step < 2)
        end
    """)

    def recorded(device):
        samebits("run", path, "--mode", mode, "--device", device, "--trace", device, status=2)
        lines = samebits("show", "--format", "json", device, status=0).stdout.splitlines()
        found = [{**json.loads(line), "device": None} for line in lines]
        return [event for event in found if event["event"] not in ("header", "probe")]

    expected = recorded("cpu")
    assert [event["event"] for event in expected[-2:]] == ["write", "end"]
    assert recorded("opencl") == expected
