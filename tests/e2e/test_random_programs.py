"""Seeded random programs that are correct: whatever they compute, no audit of them may raise an error."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

PROGRAMS = 240
BATCHES = 8
SIZES = [1, 2, 3, 5, 8, 17, 33, 64]

# Each keeps its operand's shape. Some cancel, overflow or leave their domain on purpose.
UNARY = [
    *(f"sb.{name}({{x}})" for name in ("tanh", "relu", "sigmoid", "exp", "abs", "sin", "cos")),
    "sb.log(sb.abs({x}) + 1e-3)",
    "sb.sqrt({x} * {x} + 0.5)",
    "sb.pow(sb.abs({x}) + 0.1, 1.7)",
    "(({x} + 1000) - 1000)",
    "({x} * 1e-30 * 1e-12 + {x})",
    "({x} - sb.mean({x}, {{ axis = 0, keepdims = true }}))",
    "({x} - sb.max({x}, {{ axis = 1, keepdims = true }}))",
    "({x} / (sb.sum({x} * {x}, {{ axis = 1, keepdims = true }}) + 1))",
    "sb.nn.softmax({x})",
    "sb.random.dropout({x}, 0.25)",
    "sb.flip({x}, 1)",
    "sb.cast(sb.cast({x}, 'float16') * 3, {x}:dtype())",
    "sb.cast(sb.tanh(sb.cast({x}, 'bfloat16')), {x}:dtype())",
    "sb.loop(2, function(_, h) return sb.tanh(h) + h end, {x})",
    "sb.cond(sb.greater(sb.sum({x}), 0.1), function() return {x} * 2 end, function() return -{x} end)",
    "sb.gather({x}, sb.random.permutation({x}:shape()[1]))",
]
BINARY = [
    "({x} + {y})",
    "({x} - {y})",
    "({x} * {y})",
    "({x} / (sb.abs({y}) + 0.01))",
    "sb.maximum({x}, {y})",
    "sb.where(sb.less({x}, 0), {x}, {y})",
]


def program(seed):
    choose = random.Random(seed)
    dtype = choose.choice(["float32", "float32", "float32", "float64"])
    # CLBlast compiles for a long time for each dtype.
    numerics = choose.choice(["native", "native", "reproducible"]) if dtype == "float32" else "reproducible"
    batch, inputs = choose.choice(SIZES), choose.choice(SIZES)
    widths, body, weights = {"x": inputs}, [], []

    def normal(*shape):
        return f"sb.random.normal({{ {', '.join(map(str, shape))} }}, {{ dtype = '{dtype}' }})"

    def weight(*shape):
        weights.append(f"sb.variable('w{len(weights) + 1}', 0.3 * {normal(*shape)})")
        return f"w[{len(weights)}]"

    for index in range(choose.randint(4, 12)):
        x = list(widths)[-1]
        width, kind = widths[x], "dense" if index == 0 else choose.choice(["dense", "bias", "unary", "unary", "binary"])
        if kind == "dense":
            width = choose.choice(SIZES)
            value = f"sb.matmul({x}, {weight(widths[x], width)})"
        elif kind == "bias":
            value = f"{x} + {weight(width)}"
        else:
            y = choose.choice([name for name in widths if widths[name] == width])
            value = choose.choice(UNARY if kind == "unary" else BINARY).format(x=x, y=y)
        body.append(f"local h{index} = {value}")
        widths[f"h{index}"] = width

    optimizer = choose.choice(["sgd(w, { lr = 0.05, momentum = 0.9 })", "adam(w, { lr = 0.01, clipnorm = 1 })"])
    lines = [
        f"sb.scenario {{ seed = {seed}, numerics = '{numerics}' }}",
        f"local w = {{ {', '.join(weights)} }}",
        f"local optimizer = sb.optim.{optimizer}",
        "local train = sb.graph(function(x)",
        "local grads, loss = sb.grad(w, function()",
        *body,
        f"return sb.mean(sb.square({list(widths)[-1]} - 1)) end)",
        "optimizer:apply(grads) return loss end)",
        f"for _ in sb.steps(3) do sb.metric('loss', train({normal(batch, inputs)})) end",
    ]
    return "\n".join(lines)


@pytest.mark.parametrize("first", range(BATCHES))
def test_correct_programs_raise_no_error(samebits, scenario, first):
    seeds = range(first, PROGRAMS, BATCHES)
    paths = [scenario(program(seed), f"program_{seed}.lua") for seed in seeds]
    options = ("--vary", "mode,device", "--require", "opencl")
    with ThreadPoolExecutor(2) as pool:  # most of each audit is the driver's start, on one core
        reports = pool.map(lambda half: samebits.json("audit", *options, *half), (paths[::2], paths[1::2]))
    targets = [target for report in reports for target in report["targets"]]
    assert len(targets) == len(seeds)
    faults = {
        target["target"]: [finding["message"] for finding in target["findings"] if finding["severity"] == "error"]
        or target["not_checked"]
        for target in targets
        if target["verdict"] == "incomplete" or any(finding["severity"] == "error" for finding in target["findings"])
    }
    assert faults == {}
