"""Faults and their innocent look-alikes, audited as scenarios. The manuals' examples add a repaired twin per rule.

A line that ends in `-- SEVERITY RULE` must get that finding, and no other line may get anything above a note.
"""

import re
import textwrap

import pytest

TAPED = """
    sb.scenario { seed = 0, seeding = "tensorflow" }
    local perturb = sb.graph(function(x, key)
      return x + sb.random.uniform({ 1 }, { key = key }) %s
    end)
    local x = sb.variable("x", sb.zeros({ 1 }))
    for step in sb.steps(6) do
      local key = %s
      if step %% 2 == 0 then
        sb.metric("y", select(2, sb.grad({ x }, function() return sb.sum(perturb(x, key)) end)))
      else
        sb.metric("y", sb.sum(perturb(x, key)))
      end
    end
"""

TRAIN = """
    local w = sb.variable("w", 0.1 * sb.random.normal({ 4, 8 }))
    local constant = sb.random.uniform({ 8 })
    for _ in sb.steps(2) do
      local x, weights = sb.random.normal({ 8, 4 }), sb.random.uniform({ 8 })
      local _, loss = sb.grad({ w }, function()
        local errors = sb.square(sb.matmul(x, w))
        local scores = sb.sum(errors, { axis = 1 })
        return sb.mean(%s) %s
      end)
      sb.metric("loss", loss)
    end
"""

PAIRS = """
    local w = sb.variable("w", sb.random.normal({ 4, 3 }))
    for _ in sb.steps(2) do
      local left, right = sb.random.normal({ 8, 4 }), sb.random.normal({ 8, 4 })
      sb.grad({ w }, function()
        local a, b = sb.matmul(left, w), sb.matmul(right, w)
        local norms = sb.sum(a * a, { axis = 1, keepdims = true }) + sb.sum(b * b, { axis = 1 }) %s
        return sb.mean(%s)
      end)
    end
"""

EPOCHS = """
    local rows = sb.data.dataset(sb.random.normal({ 32, 2 }))
    local function augment(x)
      return x + sb.random.normal({ 2 }) %s
    end
    local batches = %s
    local loader = batches:loader()
    for _ in sb.steps(24) do
      sb.metric("sum", sb.sum((loader:next()))) %s
    end
"""

REPEAT = "-- error repeated-sample"
BROADCAST = "-- warning implicit-broadcast"

CASES = {
    "20000 steps of coin flips and scalar draws": """
        for _ in sb.steps(20000) do
          local coin, scalar = sb.random.integers(0, 2, {}), sb.random.uniform({})
          sb.metric("draw", sb.cast(coin, "float32") + scalar + math.random(2))
        end
    """,
    "one repeated key in 5000 steps": """
        for step in sb.steps(5000) do
          local key = sb.key(1):fold(step == 4321 and 17 or step)
          sb.metric("coin", sb.random.integers(0, 2, {}, { key = key })) -- error repeated-sample
        end
    """,
    "one stuck key behind several draws": """
        local step_fn = sb.graph(function(key)
          local a, b = key:split(2)
          local x = sb.random.normal({ 8 }, { key = a }) -- error repeated-sample
          return x + sb.random.normal({ 8 }, { key = b })
        end)
        for _ in sb.steps(3) do sb.metric("x", step_fn(sb.key(1))) end
    """,
    "a key frozen in a graph": """
        local now
        local noise = sb.graph(function()
          return sb.random.normal({ 8 }, { key = sb.key(1):fold(now) }) -- error repeated-sample
        end)
        for step in sb.steps(3) do
          now = step
          sb.metric("x", noise())
        end
    """,
    "a frozen host draw": """
        local jitter = sb.graph(function(x)
          return x * math.random() -- error repeated-sample
        end)
        for _ in sb.steps(4) do sb.metric("x", jitter(sb.ones({ 2 })) + math.random()) end
    """,
    "a host draw that the script caches": """
        local scale
        local scaled = sb.graph(function(x)
          scale = scale or math.random()
          return x * scale
        end)
        for _ in sb.steps(4) do sb.metric("x", scaled(sb.ones({ 2 }))) end
    """,
    "a host seed set in the loop": """
        for _ in sb.steps(3) do
          math.randomseed(5)
          sb.metric("a", math.random()) -- error repeated-sample
          sb.metric("b", math.random())
        end
    """,
    "a global seed set in the loop": """
        sb.scenario { seeding = "tensorflow" }
        for _ in sb.steps(3) do
          sb.random.set_seed(5)
          sb.metric("a", sb.random.uniform({ 4 })) -- error repeated-sample
          sb.metric("b", sb.random.uniform({ 4 }))
        end
    """,
    "taped and plain calls": TAPED % (REPEAT, "nil"),
    "taped and plain calls with keys": TAPED % ("", "sb.key(0):fold(step)"),
    "fixed noise in evaluation": """
        for _ in sb.steps(3) do
          sb.metric("train", sb.random.normal({ 4 }))
          sb.evaluate(function() sb.metric("valid", sb.random.normal({ 4 }, { key = sb.key(9) })) end)
        end
    """,
    "a cache after the shuffle": EPOCHS % ("", "rows:shuffle():cache():batch(4):repeated()", REPEAT),
    "a cache after the augmentation": EPOCHS % (REPEAT, "rows:map(augment):cache():shuffle():batch(4):repeated()", ""),
    "a cache before both": EPOCHS % ("", "rows:cache():map(augment):shuffle():batch(4):repeated()", ""),
    "an unshuffled loader": EPOCHS % ("", "rows:batch(4):repeated()", ""),
    "workers without shards": EPOCHS % ("", "rows:workers(2, function(d) return d:batch(4) end):repeated()", REPEAT),
    "workers with shards": EPOCHS
    % ("", "rows:workers(2, function(d, i, n) return d:shard(n, i):batch(4) end):repeated()", ""),
    "three places on one key": """
        for step in sb.steps(3) do
          local key = sb.key(1):fold(step)
          local a = sb.random.uniform({ 8 }, { key = key })
          local b = sb.random.normal({ 8 }, { key = key }) -- error seed-reuse
          sb.metric("sum", a + b + sb.random.normal({ 8 }, { key = key }))
        end
    """,
    "an image and its mask flipped together": """
        local function flip(x, key)
          return sb.where(sb.less(sb.random.uniform({}, { key = key }), 0.5), sb.flip(x, 0), x)
        end
        for step in sb.steps(4) do
          sb.metric("image", flip(sb.tensor({ 1, 2 }), sb.key(step)))
          sb.metric("mask", flip(sb.tensor({ 0, 1 }), sb.key(step)))
        end
    """,
    "two small draws of one shape from one key": """
        for step in sb.steps(4) do
          sb.metric("a", sb.random.uniform({ 1 }, { key = sb.key(step) }))
          sb.metric("b", sb.random.uniform({ 1 }, { key = sb.key(step) })) -- error seed-reuse
        end
    """,
    "one helper gives two small layers one key": """
        local function bias(name)
          return sb.variable(name, sb.random.normal({ 2 }, { key = sb.key(0) })) -- error seed-reuse
        end
        local first = bias("first")
        sb.metric("sum", first + bias("second"))
    """,
    "a scatter without collisions": """
        for _ in sb.steps(2) do
          sb.metric("x", sb.scatter_add(sb.zeros({ 64 }), sb.random.permutation(64), sb.random.normal({ 64 })))
        end
    """,
    "a frozen branch": """
        local warm = false
        local update = sb.graph(function(x)
          if warm then x = x * 2 end
          return sb.sum(x) -- error mode-divergence
        end)
        for step in sb.steps(3) do
          warm = step > 1
          sb.metric("x", update(sb.ones({ 2 })))
        end
    """,
    "a frozen value in a fused chain": """
        local rate = 1
        local update = sb.graph(function(x)
          return sb.tanh(x * rate + 3) -- error mode-divergence
        end)
        for _ in sb.steps(3) do
          sb.metric("x", update(sb.random.normal({ 8 })))
          rate = rate * 0.999
        end
    """,
    "traced draws under tensorflow seeding": """
        sb.scenario { seeding = "tensorflow" }
        local noise = sb.graph(function()
          return sb.random.uniform({ 4 }) -- warning mode-divergence
        end)
        for _ in sb.steps(3) do sb.metric("x", noise()) end
    """,
    "rounding that passes through lua": """
        local x = sb.variable("x", sb.random.uniform({ 256 }))
        for _ in sb.steps(20) do
          local scale = sb.mean(sb.exp(x)):item()
          x:assign(sb.tanh(x * scale) - sb.log(x * x + 1.5) / 3)
          sb.metric("x", sb.sum(x))
        end
    """,
    "a branch far from its threshold": """
        for step in sb.steps(4) do
          sb.metric("x", sb.where(sb.less(sb.exp(sb.tensor(step + 0.5)), 10), sb.tensor(1), sb.tensor(2)))
        end
    """,
    "a variable made and read in one arm": """
        local count
        local update = sb.graph(function(go)
          return sb.cond(go, function()
            count = count or sb.variable("count", sb.zeros({}))
            count:assign(count + 1)
            return count + 0
          end, function() return sb.zeros({}) end)
        end)
        for step in sb.steps(3) do sb.metric("count", update(sb.less(sb.tensor(0), sb.tensor(step)))) end
    """,
    "a read on the path that the run takes": """
        local count
        local update = sb.graph(function(go)
          sb.cond(go, function() count = count or sb.variable("count", sb.zeros({})) end)
          return count + 1 -- error uninitialized-read
        end)
        sb.metric("count", update(sb.tensor(false)))
    """,
    "a bad write and its later crash": """
        local v, w = sb.variable("v", sb.ones({ 4 })), sb.variable("w", sb.ones({ 4 }))
        for step in sb.steps(4) do
          w:assign(w + v)
          v:assign(sb.ones({ step == 1 and 3 or 4 })) -- error state-corruption
        end
    """,
    "inputs whose shape changes": """
        local total = sb.variable("total", sb.zeros({ 2 }))
        local add = sb.graph(function(x) total:assign(total + sb.sum(x, { axis = 0 })) end)
        for step in sb.steps(3) do add(sb.ones({ step + 1, 2 })) end
    """,
    "soft placement": """
        sb.scenario { placement = "soft", withhold = { opencl = { "sqrt" } } }
        sb.device("opencl", function() sb.metric("root", sb.sqrt(sb.ones({ 2 }))) end)
    """,
    "weights along time": TRAIN % ("errors * weights", BROADCAST),
    "weights on a reduced loss": TRAIN % ("sb.mean(errors) * weights", BROADCAST),
    "a constant as long as the batch": TRAIN % ("errors * constant", ""),
    "weights as a column": TRAIN % ("errors * sb.reshape(weights, { 8, 1 })", ""),
    "pairwise scores": TRAIN % ("sb.relu(sb.reshape(scores, { 8, 1 }) - scores)", ""),
    "a distance matrix": PAIRS % ("", "norms - 2 * sb.matmul(a, b, { transpose_b = true })"),
    "its norms alone": PAIRS % (BROADCAST, "norms"),
    "centred scores": TRAIN % ("sb.square(scores - sb.mean(scores)) * weights", ""),
    "state in a lua variable": """
        local w, calls = sb.variable("w", sb.zeros({})), 0
        local checkpoint = sb.checkpoint("last", { w })
        checkpoint:restore()
        for _ in sb.steps(6) do
          calls = calls + 1
          w:assign(w + calls) -- error resume-divergence
          checkpoint:save()
        end
    """,
    "scratch state that is not saved": """
        local w, scratch = sb.variable("w", sb.zeros({})), sb.variable("scratch", sb.zeros({}))
        local checkpoint = sb.checkpoint("last", { w })
        checkpoint:restore()
        for _ in sb.steps(6) do
          scratch:assign(sb.random.normal({}))
          w:assign(w + scratch)
          checkpoint:save()
        end
    """,
    "two independent faults": """
        local rate = 1
        local scaled = sb.graph(function(x)
          return x * rate -- error mode-divergence
        end)
        for _ in sb.steps(3) do
          sb.metric("noise", sb.random.normal({ 4 }, { key = sb.key(1) })) -- error repeated-sample
          sb.metric("scaled", scaled(sb.ones({ 2 })))
          rate = rate + 1
        end
    """,
    "a graph's result as a Lua condition": """
        local w = sb.variable("w", sb.tensor(1))
        local step = sb.graph(function(x)
          local done = sb.less(x, 0.3) -- warning unread-predicate
          return x / 2, done, sb.greater(x, 0)
        end)
        for _ in sb.steps(3) do
          local half, done, positive = step(w:value())
          if positive:item() then w:assign(half) end
          if done then break end
        end
    """,
    "tensors as Lua conditions": """
        local w = sb.variable("w", sb.tensor(1))
        local step = sb.graph(function(x)
          local finite = sb.all(sb.isfinite(x)) -- warning unread-predicate
          return finite and x / 2 or x
        end)
        local large = sb.greater(w, 0)
        for _ in sb.steps(3) do
          if sb.less(w, 0.3) then w:assign(step(w)) end -- warning unread-predicate
          local positive, _ = sb.greater(w, 0), sb.less(sb.ones({ 2 }), w)
          w:assign(sb.cond(positive, function() return w + 1 end, function() return w - 1 end))
        end
        sb.metric("large", large)
    """,
}


@pytest.mark.parametrize("name", CASES)
def test_findings(samebits, scenario, name):
    path = scenario(textwrap.dedent(CASES[name]))
    marks = [re.search(r"-- (error|warning) ([a-z-]+)$", line) for line in path.read_text().splitlines()]
    expected = [(number, *mark.groups()) for number, mark in enumerate(marks, 1) if mark]
    report = samebits.audit("--fail-on", "warning", path, status=1 if expected else 0)
    found = [(f["location"]["line"], f["severity"], f["rule"]) for f in report["findings"] if f["severity"] != "note"]
    assert sorted(found) == expected


def test_taped_calls_are_explained(samebits, scenario):
    (finding,) = samebits.audit(scenario(CASES["taped and plain calls"]), status=1)["findings"]
    assert "The taped and the plain call of this graph function own separate kernels with one seed" in finding["why"]
    assert [related["line"] for related in finding["related"]] == [9, 11]
    assert finding["step"] == 1
    assert finding["evidence"]["first_range"] == finding["evidence"]["second_range"]


def test_a_soft_fallback_is_one_note(samebits, scenario):
    findings = samebits.audit(scenario(CASES["soft placement"]), status=0)["findings"]
    assert [(finding["rule"], finding["severity"]) for finding in findings] == [("placement-conflict", "note")]


def test_epochs_are_counted(samebits, scenario):
    (finding,) = samebits.audit(scenario(CASES["a cache after the shuffle"]), "--vary", "none", status=1)["findings"]
    assert "(2 of its 3 epochs repeat)" in finding["message"]


def test_other_seeding_says_what_it_hides(samebits, scenario):
    report = samebits.audit(scenario(CASES["traced draws under tensorflow seeding"]), "--vary", "mode", status=0)
    assert "Lua values frozen into graphs" in [gap["what"] for gap in report["not_checked"]]


def test_a_wrong_integer_has_no_ulps(samebits, scenario):
    path = scenario("""
        sb.kernel { op = "abs", dtype = "int32", source = [[
          kernel void off_by_one(global const int* a, global int* out, int n) {
            if (get_global_id(0) < n) out[get_global_id(0)] = a[get_global_id(0)] + 1;
          }
        ]] }
        sb.metric("x", sb.abs(sb.random.integers(0, 9, { 4 })))
    """)
    report = samebits("audit", "--vary", "device", path, status=1).stdout
    assert "int32 results are not rounded" in report
    assert "ULP" not in report
