"""The values of the core `sb` functions, in eager code and inside a graph."""

import pytest

PRELUDE = """
local m, v = sb.tensor({ { 1, 2, 3 }, { 4, 5, 6 } }), sb.tensor({ 1, -2, 3 })
local i = sb.tensor({ 7, -7 }, { dtype = "int32" })
local function as(dtype, x) return sb.tensor(x, { dtype = dtype }) end
"""

# expression: what `print` shows of its result
EXPRESSIONS = {
    "2 - m / 2 * v": "float32[2, 3] {{1.5, 4, -2.5}, {0, 7, -7}}",
    "-v ^ 2": "float32[3] {-1, -4, -9}",
    "i // 2": "int32[2] {3, -4}",
    "i % 4": "int32[2] {3, 1}",
    "i / 2": "float32[2] {3.5, -3.5}",
    "i * 0.5": "float32[2] {3.5, -3.5}",
    "v * sb.greater(v, 0)": "float32[3] {1, -0, 3}",
    "as('int64', 1 << 60) + 1": "int64[] 1152921504606846977",
    "as('float16', 2048) + 1": "float16[] 2048",
    "as('float16', 2048) + 3": "float16[] 2052",
    "as('bfloat16', 256) + as('float16', 1)": "float32[] 257",
    "as('float64', 1) + v": "float64[3] {2, -1, 4}",
    "sb.sum(m, { axis = 0 })": "float32[3] {5, 7, 9}",
    "sb.sum(sb.less(m, 3))": "int32[] 2",
    "sb.mean(m, { axis = -1, keepdims = true })": "float32[2, 1] {{2}, {5}}",
    "sb.mean(i)": "float32[] 0",
    "sb.max(m, { axis = { 0, 1 } })": "float32[] 6",
    "sb.argmax(m)": "int32[] 5",
    "sb.all(sb.isfinite(1 / (v - 1)))": "bool[] false",
    "sb.where(sb.less(v, 0), 0, v)": "float32[3] {1, 0, 3}",
    "sb.clip(v, -1, 2)": "float32[3] {1, -1, 2}",
    "sb.cast(v * 0.9, 'int32')": "int32[3] {0, -1, 2}",
    "sb.matmul(m, v)": "float32[2] {6, 12}",
    "sb.matmul(v, v)": "float32[] 14",
    "sb.matmul(m, m, { transpose_b = true })": "float32[2, 2] {{14, 32}, {32, 77}}",
    "sb.gather(m, { 1, 1 })": "float32[2, 3] {{4, 5, 6}, {4, 5, 6}}",
    "sb.scatter_add(v, { 0, 0 }, sb.ones({ 2 }))": "float32[3] {3, -2, 3}",
    "sb.scatter_add(v, { 0, 0 }, 1)": "float32[3] {3, -2, 3}",
    "sb.scatter_add(v, { 2, 0 }, { 10, 20 })": "float32[3] {21, -2, 13}",
    "as('int32', { 1.5, -2.7 })": "int32[2] {1, -2}",
    "as('bool', { 0.25, 0 })": "bool[2] {true, false}",
    "sb.full({ 1 }, 3.5, { dtype = 'int64' })": "int64[1] {3}",
    "sb.reshape(m, { -1, 2 })": "float32[3, 2] {{1, 2}, {3, 4}, {5, 6}}",
    "sb.transpose(m)": "float32[3, 2] {{1, 4}, {2, 5}, {3, 6}}",
    "sb.slice(m, { axis = 1, start = -2 })": "float32[2, 2] {{2, 3}, {5, 6}}",
    "sb.slice(v, { start = 2, stop = 1 })": "float32[0] {}",
    "sb.slice(v, { step = -2 })": "float32[2] {3, 1}",
    "sb.flip(m, 0)": "float32[2, 3] {{4, 5, 6}, {1, 2, 3}}",
    "sb.pad(v, { { 1, 2 } })": "float32[6] {0, 1, -2, 3, 0, 0}",
    "sb.stack({ v, v }, { axis = 1 })": "float32[3, 2] {{1, 1}, {-2, -2}, {3, 3}}",
    "sb.concatenate({ i, v })": "float32[5] {7, -7, 1, -2, 3}",
    "sb.squeeze(sb.expand_dims(v, -1))": "float32[3] {1, -2, 3}",
    "sb.arange(1, 8, 3)": "int32[3] {1, 4, 7}",
    "sb.full({ 2 }, 3) + sb.ones_like(i)": "float32[2] {4, 4}",
    "sb.cond(sb.less(sb.sum(v), 0), function() return v end, function() return -v end)": "float32[3] {-1, 2, -3}",
    "sb.loop(4, function(n, total) return total + n end, 0)": "int32[] 6",
    "sb.while_loop(function(x) return sb.less(x, 50) end, function(x) return x * sb.max(v) end, 1.0)": "float32[] 81",
    "sb.grad({ v }, function() return sb.sum(v * sb.stop_gradient(v)) end)[1]": "float32[3] {1, -2, 3}",
    "sb.grad({ v, m }, function() return sb.sum(v) end)[2]": "float32[2, 3] {{0, 0, 0}, {0, 0, 0}}",
    "sb.grad({ v }, function() return sb.sum(sb.grad({ v }, function() return sb.sum(v * v * v) end)[1]) end)[1]": (
        "float32[3] {6, -12, 18}"
    ),
}


@pytest.mark.parametrize("device", ["cpu", "opencl"])
@pytest.mark.parametrize("mode", ["graph", "eager"])
def test_expressions(samebits, scenario, mode, device):
    calls = [f"print(sb.graph(function(m, v, i) return {text} end)(m, v, i))" for text in EXPRESSIONS]
    output = samebits("run", scenario(PRELUDE + "\n".join(calls)), "--mode", mode, "--device", device, status=0).stdout
    assert dict(zip(EXPRESSIONS, output.splitlines(), strict=False)) == EXPRESSIONS


def test_a_second_loop_goes_on_counting(samebits, scenario):
    path = scenario("""
        sb.metric("step", sb.step())
        for step in sb.steps(2) do sb.metric("step", step) end
        for step in sb.steps(2) do sb.metric("step", step) end
    """)
    assert [(metric["step"], metric["values"]) for metric in samebits.run(path)["metrics"]] == [
        (step, [step]) for step in range(-1, 4)
    ]


def test_a_stream_is_unmoved_by_other_streams(samebits, scenario):
    path = scenario("""
        local params = sb.scenario { params = { others = 0 } }
        for _ in sb.steps(3) do
          for _ = 1, params.others do sb.random.uniform({ 2 }) end
          sb.metric("named", sb.random.uniform({ 2 }, { stream = "named" }))
          sb.metric("keyed", sb.random.uniform({ 2 }, { key = sb.key(1) }))
          sb.metric("default", sb.random.uniform({ 2 }))
        end
    """)
    alone, crowded = samebits.metrics(path), samebits.metrics(path, "--param", "others=2")
    assert alone["named"] == crowded["named"]
    assert alone["default"] != crowded["default"]
    assert len({tuple(values) for values in alone["named"]}) == 3
    reseeded = samebits.metrics(path, "--seed", "5")
    assert alone["keyed"] == reseeded["keyed"]
    assert alone["named"] != reseeded["named"]


def test_narrow_uniforms_stay_below_one(samebits, scenario):
    path = scenario("sb.metric('most', sb.max(sb.random.uniform({ 100000 }, { dtype = 'bfloat16' })))")
    assert samebits.metrics(path)["most"] == [[255 / 256]]


def test_the_digest_covers_metrics_and_variables_alone(samebits, scenario):
    def digest(source):
        return samebits.run(scenario(source))["digest"]

    base = digest("sb.variable('a', {1, 2}) sb.variable('b', 0 / 0) sb.metric('m', 3)")
    assert base == digest(
        "\nsb.variable('b', -(0 / 0)) sb.random.normal({3}) sb.variable('a', {1, 2}) sb.metric('m', 3)"
    )
    others = {
        digest("sb.variable('a', {{1, 2}}) sb.variable('b', 0 / 0) sb.metric('m', 3)"),
        digest("sb.variable('a', {2, 1}) sb.variable('b', 0 / 0) sb.metric('m', 3)"),
        digest("sb.variable('a', {1, 2}) sb.variable('c', 0 / 0) sb.metric('m', 3)"),
        digest("sb.variable('a', {1, 2}) sb.variable('b', 0 / 0) sb.metric('m', 4)"),
    }
    assert len(others | {base}) == 5
