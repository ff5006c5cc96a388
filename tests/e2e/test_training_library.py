"""What the training library does beyond the reference values: geometry, state, schedules and its errors."""

import math

import pytest


def values(samebits, scenario, *expressions, setup=""):
    lines = [f'sb.metric("value", ({expression}))' for expression in expressions]
    return samebits.metrics(scenario("\n".join([setup, *lines])))["value"]


def test_padding_and_pooling(samebits, scenario):
    setup = """
        local line = sb.reshape(sb.tensor { 1, 2, 3, 4, 5, 6 }, { 1, 6, 1 })
        local w = sb.reshape(sb.tensor { 100, 10, 1 }, { 3, 1, 1 })
        local image = sb.reshape(sb.tensor { 1, -2, 3, 0, 9, -5, -6, 7, 2, 9 }, { 1, 2, 5, 1 })
    """
    assert values(
        samebits,
        scenario,
        "sb.nn.conv1d(line, w, nil, { padding = 'same' })",
        "sb.nn.conv1d(line, w, nil, { padding = 'same', stride = 2 })",
        "sb.nn.conv1d(line, w, nil, { dilation = 2 })",
        "sb.nn.max_pool(image)",
        "sb.nn.average_pool(image)",
        "sb.nn.max_pool(line, { size = 3, stride = 1 })",
        "sb.nn.max_pool(image, { size = { 2, 1 } })",
        setup=setup,
    ) == [[12, 123, 234, 345, 456, 560], [123, 345, 560], [135, 246], [1, 7], [-3, 3], [3, 4, 5, 6], [1, -2, 7, 2, 9]]


def test_padding_counts_in_no_pool(samebits, scenario):
    setup = """
        local line = sb.variable("line", sb.reshape(sb.tensor { -1, -2, -6, -4, -5 }, { 1, 5, 1 }))
        local wide = { size = 3, stride = 2, padding = 1 }
        local grads = sb.grad({ line }, function() return sb.sum(sb.nn.max_pool(line, wide)) end)
    """
    assert values(
        samebits,
        scenario,
        "sb.nn.max_pool(line, wide)",
        "sb.nn.max_pool(sb.cast(line, 'int32'), wide)",
        "grads[1]",
        "sb.nn.average_pool(line, wide)",
        "sb.layers.average_pool { padding = 'same' }(line)",
        "sb.nn.average_pool(sb.ones { 1, 2, 2, 1 }, { size = 3, stride = 1, padding = 'same' })",
        setup=setup,
    ) == [[-1, -2, -4], [-1, -2, -4], [1, 1, 0, 1, 0], [-1.5, -4, -4.5], [-1.5, -5, -5], [1, 1, 1, 1]]


def test_matmul_broadcasts_leading_axes(samebits, scenario):
    setup = """
        local a = sb.variable("a", sb.reshape(sb.tensor { 1, 2, 3, 4 }, { 2, 1, 1, 2 }))
        local b = sb.reshape(sb.tensor { 1, 0, 0, 1, 10, 100 }, { 3, 2, 1 })
        local grads = sb.grad({ a }, function() return sb.sum(sb.matmul(a, b)) end)
    """
    assert values(
        samebits, scenario, "sb.matmul(a, b)", "sb.tensor(sb.matmul(a, b):shape())", "grads[1]", setup=setup
    ) == [[1, 2, 210, 3, 4, 430], [2, 3, 1, 1], [11, 101, 11, 101]]


def test_losses_at_their_edges(samebits, scenario):
    setup = """
        local z = sb.variable("z", sb.zeros { 2 })
        local bce, cross_entropy = sb.losses.binary_cross_entropy, sb.losses.softmax_cross_entropy
        local grads = sb.grad({ z }, function() return bce(z, sb.tensor { 0, 1 }, { from_logits = true }) end)
    """
    assert values(
        samebits,
        scenario,
        "grads[1]",
        "bce(sb.tensor { 500, -500 }, sb.tensor { 0, 0 }, { from_logits = true, reduction = 'none' })",
        "sb.losses.mse(z, z + 1, { mask = sb.zeros { 2 } })",
        "sb.losses.mse(sb.zeros { 2, 2 }, sb.tensor { { 1, 3 }, { 9, 9 } }, { mask = sb.tensor { 1, 0 } })",
        "cross_entropy(sb.tensor { { 1000, 0 } }, sb.tensor { { 0.75, 0.25 } })",
        "cross_entropy(sb.tensor { { 0, -math.huge } }, sb.tensor({ 0 }, { dtype = 'int64' }))",
        setup=setup,
    ) == [[0.25, -0.25], [500, 0], [0], [5], [250], [0]]


def test_attention_ignores_masked_keys(samebits, scenario):
    setup = """
        local layer = sb.layers.attention { inputs = 4, heads = 2 }
        local x = sb.random.normal { 1, 3, 4 }
        local function first_two(t) return sb.slice(t, { axis = 1, stop = 2 }) end
    """
    masked, short, whole = values(
        samebits,
        scenario,
        "first_two(layer(x, { mask = sb.tensor { { 1, 1, 0 } } }))",
        "layer(first_two(x))",
        "first_two(layer(x))",
        setup=setup,
    )
    assert masked == pytest.approx(short, abs=1e-6)
    assert whole != pytest.approx(short, abs=1e-3)


def steps_taken(samebits, scenario, options, each_step=""):
    """How far SGD moves a weight at each of five steps, with a gradient of 1."""
    script = f"""
        local w, rate = sb.variable("w", sb.tensor(0.0)), sb.variable("rate", sb.tensor(1.0))
        local sgd = sb.optim.sgd({{ w }}, {options})
        local apply = sb.graph(function()
          local before = w:value()
          sgd:apply {{ sb.tensor(1.0) }}
          return before - w
        end)
        for _ in sb.steps(5) do sb.metric("moved", apply()) {each_step} end
    """
    return [row[0] for row in samebits.metrics(scenario(script), "--mode", "graph")["moved"]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("{ lr = sb.optim.cosine_decay { lr = 1, final = 0.2, warmup = 2, steps = 4 } }", [0.5, 1, 1, 0.6, 0.2]),
        ("{ lr = sb.optim.exponential_decay { lr = 1, rate = 0.25, steps = 2 } }", [1, 0.5, 0.25, 0.125, 0.0625]),
        ("{ lr = sb.optim.exponential_decay { lr = 4, rate = 0.5, steps = 2, staircase = true } }", [4, 4, 2, 2, 1]),
        ("{ lr = rate }", [1, 2, 3, 4, 5]),
        ("{ lr = 1, momentum = 0.5, nesterov = true }", [1.5, 1.75, 1.875, 1.9375, 1.96875]),
        ("{ lr = 1, weight_decay = 0.5 }", [1, 0.5, 0.25, 0.125, 0.0625]),
    ],
)
def test_learning_rates_move_inside_a_graph(samebits, scenario, options, expected):
    assert steps_taken(samebits, scenario, options, "rate:assign(rate + 1)") == pytest.approx(expected, abs=1e-6)


def test_global_norm_spans_all_gradients(samebits, scenario):
    setup = "local clipped, norm = sb.optim.clip_by_global_norm({ sb.tensor { 3 }, sb.tensor { 0, 4 } }, 2.5)"
    assert values(samebits, scenario, "clipped[1]", "clipped[2]", "norm", setup=setup) == [[1.5], [0, 2], [5]]


def test_lookahead_starts_from_weights_loaded_after_it_was_made(samebits, scenario):
    setup = """
        local w = sb.variable("w", sb.tensor(0.0))
        local lookahead = sb.optim.lookahead(sb.optim.sgd({ w }, { lr = 1 }), { sync_period = 1 })
        w:assign(sb.tensor(10.0))
        lookahead:apply { sb.tensor(2.0) }
    """
    assert values(samebits, scenario, "w", setup=setup) == [[9]]


def test_lazy_layers_are_made_once_in_either_mode(samebits, scenario):
    path = scenario("""
        local model = sb.layers.sequential { sb.layers.conv1d { filters = 2, size = 2 }, sb.layers.batch_norm(),
                                             sb.layers.lstm { units = 2, sequences = false } }
        local forward = sb.graph(function(x) return model(x) end)
        local x = sb.random.normal { 2, 3, 1 }
        for _ in sb.steps(2) do sb.metric("y", forward(x)) end
        assert(#model:parameters() == 7 and #model:variables() == 9)
    """)
    eager, graph = (samebits.run(path, "--mode", mode, "--numerics", "reproducible") for mode in ("eager", "graph"))
    assert eager == graph
    assert graph["metrics"][0]["values"] == graph["metrics"][1]["values"]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_variables_of_any_float_type_learn(samebits, scenario, dtype):
    losses = samebits.metrics(
        scenario(f"""
        local model = sb.layers.dense {{ inputs = 3, units = 1, dtype = "{dtype}" }}
        local x = sb.random.normal({{ 16, 3 }}, {{ dtype = "{dtype}" }})
        local adam = sb.optim.adamw(model:parameters(), {{ lr = 0.1, clipnorm = 1 }})
        for _ in sb.steps(60) do
          local grads, loss = sb.grad(model:parameters(), function()
            return sb.losses.mse(model(x), sb.sum(x, {{ axis = 1, keepdims = true }}))
          end)
          adam:apply(grads)
          sb.metric("loss", loss)
        end
        assert(model.w:dtype() == "{dtype}" and model(x):dtype() == "{dtype}")
    """)
    )["loss"]
    assert math.isfinite(losses[0][0])
    assert losses[-1][0] < losses[0][0] / 20


def test_correct_use_raises_no_finding_when_every_size_is_equal(samebits, scenario):
    report = samebits.audit(
        scenario("""
        local N = 4
        local embed = sb.layers.embedding { inputs = N, units = N }
        local model = sb.layers.sequential {
          embed, sb.layers.tcn { inputs = N, filters = N, dilations = { 2 }, dropout = 0.1 },
          sb.layers.batch_norm { inputs = N }, sb.layers.attention { inputs = N, causal = true },
          sb.layers.layer_norm { inputs = N }, sb.layers.lstm { inputs = N, units = N },
        }
        local head = sb.layers.dense { inputs = N, units = N }
        local optimizer = sb.optim.loss_scale(sb.optim.lookahead(sb.optim.multi {
          sb.optim.radam(model:parameters(), { clipnorm = 1 }),
          sb.optim.adamw(head:parameters(), { lr = sb.optim.cosine_decay { lr = 0.01, steps = 5 } }),
        }, { sync_period = 2, global_clipnorm = 1 }), { growth_steps = 3 })
        local ids = sb.random.integers(0, N, { 2 * N, N })
        local loader = sb.data.dataset(ids, sb.random.uniform { 2 * N }):shuffle():batch(N):repeated():loader()
        local train_step = sb.graph(function(x, weights)
          local options = { weights = weights, mask = sb.greater(x, 0) }
          local grads, loss = sb.grad(optimizer:parameters(), function()
            local y = head(model(x, { mask = options.mask }))
            return optimizer:scale(sb.losses.softmax_cross_entropy(y, x, options)
              + sb.losses.mse(y, sb.ones_like(y), options)
              + sb.losses.binary_cross_entropy(sb.sigmoid(y), sb.zeros_like(y), { weights = weights }))
          end)
          optimizer:apply(grads)
          return loss
        end)
        local checkpoint = sb.checkpoint("all", { model, head, optimizer, loader })
        checkpoint:restore()
        for step in sb.steps(7) do
          sb.metric("loss", train_step(loader:next()))
          if step == 2 then checkpoint:save() end
        end
    """),
        "--numerics",
        "reproducible",
    )
    assert report["findings"] == []
    assert report["verdict"] == "clean"
    assert "resume" in {run["factor"] for run in report["runs"]}


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("sb.layers.dense { unit = 3 }", "'units'"),
        ("sb.layers.dense { inputs = 3 }", "units must be an integer of at least 1, not nil"),
        ("sb.layers.dense { units = 1, activation = 'rleu' }", "activation must be one of 'relu'"),
        ("sb.layers.dense { inputs = 4, units = 1 }(x)", "x has 3 features on its last axis, but the weights expect 4"),
        ("sb.layers.dense { units = 1 }:parameters()", "has no variables yet"),
        ("sb.layers.conv2d { inputs = 3, filters = 1 }(x)", "x must have shape [batch, height, width, channels]"),
        ("sb.nn.conv1d(sb.ones { 1, 2, 1 }, sb.ones { 3, 1, 1 })", "the window spans 3, but axis 1 of x has only 2"),
        ("sb.layers.attention { inputs = 3, heads = 2 }", "2 heads do not divide"),
        ("sb.losses.mse(sb.ones { 2, 1 }, sb.ones { 2 })", "the target must have shape [2, 1], not [2]"),
        ("sb.losses.mse(x, x, { weights = sb.ones { 3 } })", "weights has shape [3]"),
        ("sb.losses.softmax_cross_entropy(x, sb.tensor({ 0, 3 }, { dtype = 'int32' }))", "out of range"),
        ("sb.losses.softmax_cross_entropy(x, sb.tensor { 0, 1 })", "cast class numbers to int32"),
        ("sb.optim.adam({ x }, { learning_rate = 1 })", "learning_rate"),
        ("sb.optim.adam({ x }, { beta2 = 1 })", "beta2 must be at least 0 and below 1, not 1"),
        ("sb.optim.adam(x)", "must be a list of variables"),
        ("sb.optim.sgd({ x, x })", "'x' is listed twice"),
        ("sb.optim.sgd({ x }):apply { x, x }", "2 gradients for 1 variables"),
        ("sb.optim.sgd({ x }):apply { sb.ones { 3 } }", "the gradient of 'x' must have shape [2, 3], not [3]"),
        ("sb.optim.sgd({ x }).apply { x }", "with a colon"),
        ("sb.data.dataset(x, sb.ones { 3 })", "argument 2 must be a tensor with 2 rows"),
        ("sb.data.dataset(x):repeated():shuffle()", "never ends"),
        ("sb.data.dataset(x):shard(2, 2)", "the index must be below the count"),
        ("sb.graph(function() return sb.data.dataset(x):each()() end)()", "pass the batch as an argument"),
        ("sb.data.csv('absent.csv')", "absent.csv: cannot read it"),
        ("sb.data.csv('absent.csv', { missing = 'zero' })", "missing must be"),
    ],
)
def test_misuse_fails_at_the_users_line(samebits, scenario, statement, cause):
    path = scenario(f'local x = sb.variable("x", sb.ones {{ 2, 3 }})\nlocal _ = {statement}')
    message = samebits("run", path, "--mode", "graph", status=2).stderr
    assert "scenario.lua:2" in message
    assert cause in message
