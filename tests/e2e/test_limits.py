"""A scenario that asks for too much is refused with its file, line, cause and option, in bounded memory and time."""

import pytest

GROW = "local kept = {}\n"
NEST = "local function deeper(n)\n  if n > 0 then return %s end\n  return sb.ones({})\nend\ndeeper(%d)"
NESTERS = {
    "graph": "sb.graph(deeper)(n - 1)",
    "cond": "sb.cond(sb.tensor(true), function() return deeper(n - 1) end, function() return 0 end)",
    "grad": "select(2, sb.grad({sb.ones({})}, function() return deeper(n - 1) end))",
    "loop": "sb.loop(1, function() return deeper(n - 1) end, 0.0)",
    "evaluate": "sb.evaluate(deeper, n - 1)",
    "device": "sb.device('cpu', deeper, n - 1)",
}
CHAIN = "local x = sb.ones({})\n%s\n  for _ = 1, 2000 do x = x + 1 end\n  return x\nend)%s"

# name: (source, line, option, a value that refuses it)
EXCESSES = {
    "tables": (GROW + "while true do kept = {kept} end", 2, "--max-script-memory", "8M"),
    "one list": (GROW + "for i = 1, math.huge do kept[i] = i end", 2, "--max-script-memory", "8M"),
    "caught": (GROW + "pcall(string.rep, 'x', 1 << 30)", 2, "--max-script-memory", "8M"),
    "in a coroutine": (
        GROW + "coroutine.resume(coroutine.create(string.rep), 'x', 1 << 30)",
        2,
        "--max-script-memory",
        "8M",
    ),
    "tolist": (GROW + "sb.zeros({1 << 20}):tolist()", 2, "--max-script-memory", "8M"),
    "tensor": (GROW + "pcall(sb.zeros, {1024, 1024})", 2, "--max-tensor-size", "1M"),
    "result of an op": (
        "local f = sb.graph(function(x)\n  return x + sb.transpose(x)\nend)\nf(sb.ones({1024, 1}))",
        2,
        "--max-tensor-size",
        "1M",
    ),
    "many tensors": (GROW + "for i = 1, math.huge do kept[i] = sb.ones({1 << 20}) end", 2, "--max-memory", "200M"),
    "metrics": (GROW + "while true do sb.metric(('x'):rep(10000), 1) end", 2, "--max-memory", "200M"),
    "shared lists": (
        "local t = {}; for i = 1, 1000 do t[i] = 1 end\n"
        "for _ = 1, 2 do local u = {}; for i = 1, 1000 do u[i] = t end; t = u end\nsb.tensor(t)",
        3,
        "--max-memory",
        "200M",
    ),
    "graph": (CHAIN % ("sb.graph(function()", "()"), 3, "--max-graph-size", "1000"),
    "tape": (CHAIN % ("pcall(sb.grad, {x}, function()", ""), 3, "--max-graph-size", "1000"),
    "nesting": (NEST % (NESTERS["graph"], 4), 2, "--max-nesting", "3"),
}

# name: (source, line, option); each is refused without any option
ABSURDITIES = {
    "string": (GROW + "local text = ('x'):rep(2e9 // 1)", 2, "--max-script-memory"),
    "longest string": (GROW + "local text = ('x'):rep(1 << 40)", 2, "--max-script-memory"),
    "tensor": (GROW + "sb.zeros({40000, 40000})", 2, "--max-tensor-size"),
    "shape": (GROW + "sb.random.normal({1e6, 1e6})", 2, "--max-tensor-size"),
    "range": (GROW + "sb.arange(2e9)", 2, "--max-tensor-size"),
    "shared lists": (
        GROW + "for _ = 1, 15 do kept = {kept, kept, kept, kept, kept} end; sb.tensor(kept)",
        2,
        "--max-tensor-size",
    ),
    "unrolling": (
        "sb.graph(function(x)\n  sb.loop(1e9, function(_, y) return y + 1 end, x)\nend)(1.0)",
        2,
        "--max-graph-size",
    ),
    "recursion": ("local function f()\n  return 1 + f()\nend\nf()", 2, "--max-nesting"),
    "brackets": ("local t = " + "{" * 100000, 1, "--max-nesting"),
    **{f"endless {name}": (NEST % (call, 10**6), 2, "--max-nesting") for name, call in NESTERS.items()},
}

# name: (source, line)
HANGS = {
    "lua": ("local n = 0\nwhile true do end", 2),
    "caught": ("local function spin()\n  while true do end\nend\nwhile true do pcall(spin) end", 2),
    "pattern": ("local text = ('a'):rep(200)\ntext:find(('a*'):rep(20) .. 'b')", 2),
    "graph": (
        "local f = sb.graph(function(x)\n  return sb.while_loop(sb.isfinite, sb.abs, x)\nend)\nf(sb.ones({}))",
        4,
    ),
}


@pytest.fixture
def capped(samebits):
    """Runs the command with 2 GiB of address space and 30 s of processor time."""
    sanitized = b"san_init" in samebits.binary.read_bytes()  # a sanitizer reserves terabytes
    caps = ["prlimit", "--cpu=30", *([] if sanitized else [f"--as={2 << 30}"])]
    return lambda *arguments, status: samebits(*arguments, status=status, under=caps)


def check_refusal(result, path, line, option):
    (message,) = [text for text in result.stderr.splitlines() if "error: " in text]
    assert f"{path}:{line}: " in message
    assert option in message


@pytest.mark.parametrize("name", EXCESSES)
def test_an_option_sets_each_limit(capped, scenario, name):
    source, line, option, value = EXCESSES[name]
    path = scenario(source)
    check_refusal(capped("run", path, option, value, status=2), path, line, option)


@pytest.mark.parametrize("name", ["tolist", "tensor", "result of an op", "graph", "tape", "nesting"])
def test_the_defaults_allow_more(capped, scenario, name):
    capped("run", scenario(EXCESSES[name][0]), status=0)


@pytest.mark.parametrize("name", ABSURDITIES)
def test_the_defaults_refuse_the_absurd(capped, scenario, name):
    source, line, option = ABSURDITIES[name]
    path = scenario(source)
    check_refusal(capped("run", path, status=2), path, line, option)


@pytest.mark.parametrize("name", NESTERS)
def test_nesting_reaches_its_limit_and_the_option_raises_it(capped, scenario, name):
    capped("run", scenario(NEST % (NESTERS[name], 50)), status=0)
    capped("run", scenario(NEST % (NESTERS[name], 60)), "--max-nesting", 60, "--mode", "eager", status=0)


@pytest.mark.parametrize("command", [["audit"], ["gate", "--update"]])
@pytest.mark.parametrize("name", ["caught", "metrics", "graph"])
def test_audit_and_gate_refuse_too(capped, scenario, tmp_path, command, name):
    source, line, option, value = EXCESSES[name]
    path = scenario(source)
    result = capped(*command, path, option, value, "--vary", "none", "--format", "json", status=2)
    check_refusal(result, path, line, option)
    assert '"verdict": "incomplete"' in result.stdout
    assert not (tmp_path / "samebits.lock").exists()


@pytest.mark.parametrize("name", HANGS)
def test_a_timeout_names_the_running_line(samebits, scenario, name):
    source, line = HANGS[name]
    path = scenario(source)
    for seconds in (0.2, 1, 5):  # a loaded machine may not reach the loop in time
        report = samebits.audit(path, "--timeout", seconds, "--vary", "none", status=3)
        (run,) = report["runs"]
        assert (report["verdict"], run["outcome"]) == ("incomplete", "timed-out")
        assert "--timeout" in run["error"]["message"]
        if run["error"]["location"] == {"file": str(path), "line": line}:
            return
    pytest.fail(f"the timeout is placed at {run['error']['location']}")


def test_a_limit_of_the_system_is_a_refusal_too(samebits, capped, scenario):
    if b"san_init" in samebits.binary.read_bytes():
        pytest.skip("a sanitized build cannot run under a cap on its address space")
    path = scenario("\npcall(sb.zeros, {900, 1000, 1000})")
    assert f"{path}:1: out of memory" in capped("run", path, status=2).stderr


def test_a_long_error_is_cut(capped, scenario):
    assert len(capped("run", scenario("error(('x'):rep(1 << 24))"), status=2).stderr) < 20000


@pytest.mark.parametrize("size", ["512", "0M", "-1G", "1 parsec", "G", "nanG", "1,5G"])
def test_a_size_needs_a_number_and_a_unit(samebits, size):
    assert "such as 512M" in samebits("run", f"--max-memory={size}", "a.lua", status=2).stderr


@pytest.mark.parametrize("size", ["1536k", "1.5M", "1.5 MiB", "1.5mb"])
def test_sizes_as_people_write_them(samebits, scenario, size):
    error = samebits("run", "--max-tensor-size", size, scenario("sb.zeros({1 << 20})"), status=2).stderr
    assert "a tensor needs 4 MiB, and one may take 1.5 MiB" in error
