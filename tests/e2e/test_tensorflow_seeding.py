"""Replays call sequences that were recorded on real TensorFlow, as scenarios, and compares every value drawn."""

import json
import struct
from pathlib import Path

import pytest

CASES = json.loads((Path(__file__).parent / "reference" / "tensorflow_seeding.json").read_text())["cases"]

PRELUDE = """
sb.scenario { seeding = "tensorflow", seed = false }
local functions, x, unrelated = {}, sb.variable("x", 1), sb.variable("unrelated", 1)
local function under_tapes(watched, fn)
  if #watched == 0 then return fn() end
  local _, loss = sb.grad({ watched[1] }, function() return under_tapes({ table.unpack(watched, 2) }, fn) end)
  return loss
end
"""
# A persistent tape selects the same variant of a function as two nested ones.
TAPES = {"none": "", "unwatched": "unrelated", "single": "x", "nested": "x, x", "persistent": "x, x"}
LOOPS = {
    "while_loop": "sb.while_loop(function(i) return sb.less(i, {trips}) end, function(i) {body} return i + 1 end, 0)",
    "loop": "sb.loop({trips}, function() {body} end)",
}


def draw(step):
    op, count = step["op"], step["n"]
    names = {"seed": "seed", "dtype": "dtype", "mean": "mean", "stddev": "stddev"}
    if op == "uniform":
        names |= {"minval": "low", "maxval": "high"}
    options = [f"{ours} = {json.dumps(step[theirs])}" for theirs, ours in names.items() if theirs in step]
    if "stateless_seed" in step:
        options.append("stateless_seed = {{{}, {}}}".format(*step["stateless_seed"]))
    call = {
        "uniform_int": f"integers({step.get('minval')}, {step.get('maxval')}, {{{count}}}",
        "shuffle": f"permutation({count}",
        "dropout": f"dropout(sb.arange(1.0, {count + 1}), {step.get('rate')}",
    }.get(op, f"{op}({{{count}}}")
    return f'sb.metric("draw", sb.random.{call}, {{{", ".join(options)}}}))'


def statements(steps, loop):
    def statement(step):
        if step["op"] == "set_seed":
            return f"sb.random.set_seed({step['seed']})"
        if step["op"] == "call":
            call = f"functions.{step['function']}(x, {step.get('signature', 0)})"
            return f"under_tapes({{{TAPES[step.get('tape', 'none')]}}}, function() return {call} end)"
        if step["op"] == "cond":
            return f"sb.cond(sb.greater(x, 0), function() {statements(step['body'], loop)} end)"
        if step["op"] == "while":
            return LOOPS[loop].format(trips=step["trips"], body=statements(step["body"], loop))
        return draw(step)

    return "\n".join(map(statement, steps))


def script(case, loop):
    definitions = [
        f"functions.{name} = sb.graph(function(input)\n{statements(body, loop)}\nreturn input * 2 end)"
        for name, body in case.get("functions", {}).items()
    ]
    return "\n".join([PRELUDE, *definitions, statements(case["steps"], loop)])


def check(samebits, scenario, case, device, loop):
    drawn = samebits.metrics(scenario(script(case, loop)), "--device", device)["draw"]
    expected = [output for step in case["steps"] for output in step.get("outputs", [])]
    assert [len(values) for values in drawn] == [len(output["values"]) for output in expected]
    for values, output in zip(drawn, expected, strict=True):
        if "bits" not in output:
            assert values == output["values"]
            continue
        for value, bits in zip(values, output["bits"], strict=True):
            ours = int.from_bytes(struct.pack(">f" if len(bits) == len("0x00000000") else ">d", value), "big")
            assert abs(ours - int(bits, 16)) <= case["max_ulps"]


@pytest.mark.parametrize("device", ["cpu", "opencl"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(samebits, scenario, case, device):
    check(samebits, scenario, case, device, "while_loop")


def test_a_counted_loop_draws_like_a_while_loop(samebits, scenario):
    (case,) = [case for case in CASES if case["name"] == "control_flow"]
    check(samebits, scenario, case, "cpu", "loop")
