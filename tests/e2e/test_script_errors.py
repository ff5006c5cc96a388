"""A script's own fault exits 2 with its file, line and cause, in either mode."""

import pytest

# name: (source, line, part of the cause)
FAULTS = {
    "syntax": ("local a = 1\nlocal = 2", 2, "expected"),
    "lua error": ("local a\n\nprint(a.b)", 3, "attempt to index"),
    "error()": ("\nerror('no good')", 2, "no good"),
    "error object": ("\nerror({})", 2, "a table"),
    "inner sizes": ("local a = sb.ones({2, 64})\nsb.matmul(a, sb.ones({32, 2}))", 2, "64 and 32"),
    "broadcast": ("local a = sb.ones({2})\nlocal b = a + sb.ones({3})", 2, "[3]"),
    "tail call": ("local function f(x)\n  return sb.reshape(x, {5})\nend\nf(sb.ones({2}))", 2, "reshape"),
    "shape in a graph": ("local f = sb.graph(function(x)\n  return x + sb.ones({3})\nend)\nf(sb.ones({2}))", 2, "[3]"),
    "index": ("\nsb.metric('x', sb.gather(sb.ones({3}), {3}))", 2, "out of range"),
    "index in a later call": (
        "local f = sb.graph(function(i)\n  return sb.gather(sb.ones({3}), i)\nend)\n"
        "for step in sb.steps(5) do f(sb.tensor({step}, {dtype = 'int32'})) end",
        2,
        "out of range",
    ),
    "option": ("\nsb.random.uniform({1}, {steam = 'a'})", 2, "unknown option 'steam'; did you mean 'stream'?"),
    "header option": ("sb.scenario {sead = 1}", 1, "did you mean 'seed'?"),
    "header value": ("sb.scenario {numerics = 'exact'}", 1, "'reproducible'"),
    "late header": ("sb.random.uniform({1})\nsb.scenario {}", 2, "before any other use"),
    "function": ("\nsb.matmull()", 2, "did you mean 'matmul'?"),
    "nested function": ("\nsb.random.nromal({1})", 2, "did you mean 'normal'?"),
    "other namespace": ("\nsb.softmax()", 2, "did you mean sb.nn.softmax?"),
    "method of an object": ("\nsb.data.dataset(sb.ones({3})):shufle()", 2, "did you mean 'shuffle'?"),
    "method of a string": ("local text = 'a'\ntext:uper()", 2, "did you mean 'upper'?"),
    "Lua's function": ("\nmath.flor(1)", 2, "did you mean 'floor'?"),
    "own function": ("function train() end\ntrian()", 2, "did you mean 'train'?"),
    "global": ("\nSb.ones({1})", 2, "did you mean 'sb'?"),
    "exhausted loader": (
        "local loader = sb.data.dataset(sb.ones({4, 2})):batch(2):loader()\n"
        "local f = sb.graph(function(x)\n  return sb.sum(x * 2)\nend)\n"
        "for _ in sb.steps(3) do f(loader:next()) end",
        3,
        "a loader is exhausted: next() gave nothing, since its epoch of 2 elements has ended",
    ),
    "empty file": ("\n \n", 1, "the file is empty"),
    "members in a circle": ("local t = {}; t[1] = t\nsb.checkpoint('a', t):save()", 2, ":2: stack overflow"),
    "clock": ("\nprint(os.time())", 2, "a scenario has no 'os'"),
    "no-break space": ("\nlocal\u00a0a = 1", 2, "no-break space"),
    "axis of gather": ("\nsb.gather(sb.ones({2, 2}), {1}, {axis = 1})", 2, "the axis must be 0"),
    "named variables": ("\nsb.optim.sgd({w = sb.variable('w', 1)})", 2, "has names for keys"),
    "rate as a field": ("local sgd = sb.optim.sgd({sb.variable('w', 1)})\nsgd.lr = 0", 2, "give lr an sb.variable"),
    "device": ("\nsb.device('gpu', print)", 2, "the choices are cpu, opencl"),
    "method": ("\nsb.ones({1}):sum()", 2, "write sb.sum(x, ...)"),
    "parameter": ("local p = sb.scenario {params = {width = 1}}\nprint(p.widht)", 2, "did you mean 'width'?"),
    "dtype": ("\nsb.zeros({1}, {dtype = 'float'})", 2, "unknown dtype 'float'"),
    "ragged": ("\nsb.tensor({{1, 2}, {3}})", 2, "ragged"),
    "hole in a shape": ("\nsb.zeros({2, nil, 3})", 2, "nil"),
    "negative size": ("\nsb.zeros({-1})", 2, "negative"),
    "absurd size": ("\nsb.random.uniform({1 << 40, 1 << 40})", 2, ""),
    "axis": ("\nsb.sum(sb.ones({2}), {axis = 1})", 2, "axis"),
    "nil operand": ("\nlocal y = sb.ones({2}) + missing", 2, "got nil"),
    "comparison": ("\nlocal y = sb.ones({}) < 2", 2, "sb.less"),
    "vector loss": ("local w = sb.variable('w', {1, 2})\nsb.grad({w}, function() return w * w end)", 2, "one float"),
    "twice a variable": ("sb.variable('w', 1)\nsb.variable('w', 2)", 2, "exists already"),
    "predicate": ("\nsb.cond(sb.ones({2}), print, print)", 2, "one bool"),
    "loop state": ("\nsb.loop(2, function(_, x) return x * 0.5 end, 1)", 2, "int32[]"),
    "missing module": ("\nrequire('absent')", 2, "absent.lua"),
    "outside file": ("\nsb.kernel {op = 'exp', file = '../k.cl'}", 2, "outside the scenario's folder"),
    "recursion": ("local function f() return 1 + f() end\nf()", 1, "stack overflow"),
    "in a coroutine": ("local c = coroutine.wrap(function()\n  sb.exp('a')\nend)\nc()", 2, "a string"),
}

GRAPH_FAULTS = {
    "item": ("sb.graph(function(x)\n  return x:item()\nend)(sb.ones({}))", 2, "no value while its graph is traced"),
    "leak": ("local y\nsb.graph(function(x) y = x + 1 end)(sb.ones({}))\nsb.metric('y', y)", 3, "has no value outside"),
    "arms": (
        "sb.graph(function(p)\n  return sb.cond(p, function() return 1 end, function() end)\nend)(sb.tensor(true))",
        2,
        "one gives float32[] and the other nothing",
    ),
}


def check(samebits, path, line, cause, *command):
    error = samebits(*command, path, status=2).stderr
    assert f"{path}:{line}: " in error
    assert cause in error


@pytest.mark.parametrize("mode", ["graph", "eager"])
@pytest.mark.parametrize("name", FAULTS)
def test_fault(samebits, scenario, name, mode):
    source, line, cause = FAULTS[name]
    path = scenario("")
    path.write_text(source)
    check(samebits, path, line, cause, "run", "--mode", mode)


@pytest.mark.parametrize("name", GRAPH_FAULTS)
def test_fault_of_graph_mode(samebits, scenario, name):
    source, line, cause = GRAPH_FAULTS[name]
    check(samebits, scenario(source), line, cause, "audit")


def test_an_index_is_checked_on_opencl(samebits, scenario):
    source, line, cause = FAULTS["index in a later call"]
    check(samebits, scenario(source), line, cause, "run", "--device", "opencl")


def test_a_long_path_keeps_its_line(samebits, scenario):
    check(samebits, scenario("local a\nprint(a.b)", "deep folder é/" * 8 + "train.lua"), 2, "attempt to index", "run")


def test_a_module_is_blamed_for_its_own_line(samebits, scenario):
    module = scenario("return function()\n  return sb.exp(nil)\nend", "lib/model.lua")
    assert f"{module}:2: " in samebits("run", scenario("require('lib.model')()"), status=2).stderr


@pytest.mark.parametrize(
    ("given", "cause"), [("widht=3", "did you mean 'width'?"), ("width=wide", "must be a number, not 'wide'")]
)
def test_a_bad_param_is_placed_at_the_header(samebits, scenario, given, cause):
    check(samebits, scenario("sb.scenario {params = {width = 1}}"), 1, cause, "run", "--param", given)
