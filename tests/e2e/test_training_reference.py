"""Layers, losses and optimizers against the values that PyTorch, Keras and TensorFlow Addons gave."""

import itertools
import json
from pathlib import Path

import pytest


def reference(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())


LAYERS = reference("layers")
OPTIMIZERS = reference("optimizers")
CELLS = list(itertools.product(("eager", "graph"), ("cpu", "opencl"), ("native", "reproducible")))


def flags(mode, device, numerics):
    return ["--mode", mode, "--device", device, "--numerics", numerics]


def lua(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {lua(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ", ".join(map(lua, value)) + "}"
    return json.dumps(value)


# Each case as an expression in its inputs `t` and its attributes `a`. Further results are its `other_outputs`.
LSTM = "sb.nn.lstm(t.x, t.w, t.u, t.b, { h0 = t.h0, c0 = t.c0 })"
BATCH_NORM = "sb.nn.batch_norm(t.x, t.gamma, t.beta, t.running_mean, t.running_var, %s)"
BCE = "sb.losses.binary_cross_entropy(%s, t.targets, { mask = t.mask, %s })"
FORWARD = {
    "dense": "sb.nn.dense(t.x, t.w, t.b)",
    "conv1d_dilated_causal": "sb.nn.conv1d(t.x, t.w, t.b, { dilation = a.dilation, padding = 'causal' })",
    "conv2d_valid": "sb.nn.conv2d(t.x, t.w, t.b, a)",
    "conv2d_stride2_pad1": "sb.nn.conv2d(t.x, t.w, t.b, a)",
    "lstm_sequence": f"(function(y, _, c) return y, c end)({LSTM})",
    "lstm_bidirectional": f"sb.concatenate({{ {LSTM}, "
    "(sb.nn.lstm(t.x, t.w_rev, t.u_rev, t.b_rev, { reverse = true })) }, { axis = 2 })",
    "embedding_repeated_indices": "sb.nn.embedding(t.table, t.indices)",
    "layer_norm": "sb.nn.layer_norm(t.x, t.gamma, t.beta, a)",
    "batch_norm_training": BATCH_NORM % "a",
    "batch_norm_inference": BATCH_NORM % "{ training = false, epsilon = a.epsilon }",
    "attention": "sb.nn.attention(t.q, t.k, t.v, a)",
    "attention_causal": "sb.nn.attention(t.q, t.k, t.v, a)",
    "softmax_cross_entropy": "sb.losses.softmax_cross_entropy(t.logits, t.labels)",
    "masked_bce_probabilities": BCE % ("t.p", "epsilon = 0"),
    "masked_bce_probabilities_mean_over_all": BCE % ("t.p", "reduction = 'mean_over_all'"),
    "masked_bce_logits": BCE % ("t.logits", "from_logits = true"),
    "weighted_mse": "sb.losses.mse(t.prediction, t.targets, { weights = t.weights })",
}

LAYER_DRIVER = """
local function tensor(spec, dtype)
  return sb.reshape(sb.tensor(spec.data, { dtype = dtype }), spec.shape)
end

local function check(name, inputs, a, upstream, wanted, others, forward)
  local t, variables = {}, {}
  for key, spec in pairs(inputs) do
    t[key] = tensor(spec, (key == "indices" or key == "labels") and "int32" or DTYPE)
  end
  for i, key in ipairs(wanted) do
    variables[i] = sb.variable(name .. "/" .. key, t[key])
    t[key] = variables[i]
  end
  local grads, _, y, first, second = sb.graph(function()
    return sb.grad(variables, function()
      local results = { forward(t, a) }
      return sb.sum(results[1] * tensor(upstream, DTYPE)), table.unpack(results)
    end)
  end)()
  sb.metric(name .. "/output", y)
  for i, key in ipairs(wanted) do sb.metric(name .. "/gradient/" .. key, grads[i]) end
  for i, key in ipairs(others) do sb.metric(name .. "/" .. key, i == 1 and first or second) end
end
"""


def layer_script(dtype):
    lines = [f"local DTYPE = {lua(dtype)}", LAYER_DRIVER, "for _ in sb.steps(1) do"]
    for case in LAYERS["cases"]:
        arguments = [case[key] for key in ("name", "inputs", "attributes", "output_gradient")]
        arguments += [list(case["gradients"]), list(case.get("other_outputs", {}))]
        lines.append(f"check({', '.join(map(lua, arguments))}, function(t, a) return {FORWARD[case['name']]} end)")
    return "\n".join([*lines, "end"])


TOLERANCES = {"float64": LAYERS["abs_tolerance"], "float32": 1e-5, "float16": 0.01, "bfloat16": 0.08}
OTHER_TYPES = [
    (dtype, cell)
    for dtype in ("float32", "float16", "bfloat16")
    for cell in (("eager", "cpu", "native"), ("graph", "opencl", "reproducible"))
]


@pytest.mark.parametrize(("dtype", "cell"), [("float64", cell) for cell in CELLS] + OTHER_TYPES, ids=str)
def test_layers_and_losses(samebits, scenario, dtype, cell):
    got = {metric["name"]: metric for metric in samebits.run(scenario(layer_script(dtype)), *flags(*cell))["metrics"]}
    for case in LAYERS["cases"]:
        gradients = {f"gradient/{key}": tensor for key, tensor in case["gradients"].items()}
        for key, tensor in {"output": case["output"], **gradients, **case.get("other_outputs", {})}.items():
            name = f"{case['name']}/{key}"
            assert got[name]["shape"] == tensor["shape"], name
            assert got[name]["values"] == pytest.approx(tensor["data"], rel=0, abs=TOLERANCES[dtype]), name


OPTIMIZER_DRIVER = """
local cases = {}
local function split(row, dtype)
  local all = sb.tensor(row, { dtype = dtype })
  return { sb.slice(all, { axis = 0, stop = 3 }), sb.slice(all, { axis = 0, start = 3 }) }
end

local function add(name, dtype, make)
  local first = split(INITIAL, dtype)
  local p = { sb.variable(name .. "/a", first[1]), sb.variable(name .. "/b", first[2]) }
  local optimizer = make(p)
  local apply = sb.graph(function(grads)
    for i = 1, optimizer.scale and 2 or 0 do grads[i] = sb.cast(optimizer:scale(grads[i]), "float16") end
    optimizer:apply(grads)
  end)
  cases[#cases + 1] = function(step)
    apply(split(GRADIENTS[step + 1], dtype))
    sb.metric(name, sb.concatenate(p, { axis = 0 }))
    if optimizer.scale then sb.metric(name .. "/scale", optimizer.loss_scale) end
  end
end
"""


def optimizer_of(case):
    name, hyper = case["name"], dict(case["hyper"])
    hyper["style"] = "torch" if "torch" in name else "keras"
    if not name.startswith("lookahead"):
        return f"sb.optim.{name.split('_')[0]}(p, {lua(hyper)})"
    outer = {key: hyper.pop(key) for key in ("sync_period", "slow_step_size")}
    outer |= {"clipnorm": hyper.pop("clipnorm")} if "on_wrapper" in name else {"inner_clipping": False}
    hyper["precision"] = case["dtype"]
    return f"sb.optim.lookahead(sb.optim.radam(p, {lua(hyper)}), {lua(outer)})"


def scaler_of(case):
    hyper = dict(OPTIMIZERS["loss_scaling"]["hyper"], style="torch" if case["name"] == "torch" else "keras")
    outer = {key: hyper.pop(key) for key in ("initial_scale", "growth_steps")}
    outer["count_skipped"] = case["name"] == "keras2"
    return f"sb.optim.loss_scale(sb.optim.adam(p, {lua(hyper)}), {lua(outer)})"


def optimizer_script(cases):
    lines = [f"local INITIAL, GRADIENTS = {lua(OPTIMIZERS['initial_params'])}, {lua(OPTIMIZERS['gradients'])}"]
    lines.append(OPTIMIZER_DRIVER)
    lines += [f"add({lua(name)}, {lua(dtype)}, function(p) return {make} end)" for name, dtype, make in cases]
    lines.append("for step in sb.steps(#GRADIENTS) do for _, case in ipairs(cases) do case(step) end end")
    return "\n".join(lines)


def assert_rows(got, expected, tolerance, name):
    assert len(got) == len(expected), name
    for step, row in enumerate(expected):
        assert got[step] == pytest.approx(row, rel=0, abs=tolerance), f"{name}, step {step}"


@pytest.mark.parametrize("cell", CELLS, ids=str)
def test_optimizers(samebits, scenario, cell):
    scaling = OPTIMIZERS["loss_scaling"]
    cases = [(case["name"], case["dtype"], optimizer_of(case)) for case in OPTIMIZERS["cases"]]
    cases += [(case["name"], scaling["dtype"], scaler_of(case)) for case in scaling["cases"]]
    got = samebits.metrics(scenario(optimizer_script(cases)), *flags(*cell))
    for case in OPTIMIZERS["cases"]:
        assert_rows(got[case["name"]], case["params"], case["abs_tolerance"], case["name"])
    for case in scaling["cases"]:
        name = case["name"]
        assert_rows(got[name], [step["params"] for step in case["steps"]], scaling["abs_tolerance"], name)
        assert got[f"{name}/scale"] == [[step["scale_after"]] for step in case["steps"]]


def test_wrappers_keep_the_meaning_of_their_parts(samebits, scenario):
    rows = {case["name"]: case["params"] for case in OPTIMIZERS["cases"]}
    clipped = "sb.optim.lookahead(sb.optim.radam(p, { lr = 0.002, style = 'keras', clipnorm = 0.5 }))"
    multi = """sb.optim.multi { sb.optim.sgd({ p[1] }, { lr = 0.05, momentum = 0.9 }),
                                sb.optim.adam({ p[2] }, { lr = 0.01, epsilon = 1e-7 }) }"""
    got = samebits.metrics(scenario(optimizer_script([("clipped", "float64", clipped), ("multi", "float64", multi)])))
    assert_rows(got["clipped"], rows["lookahead_clipnorm_on_wrapper"], 1e-12, "clipped")
    mixed = [row[:3] + rows["adam_torch"][step][3:] for step, row in enumerate(rows["sgd_momentum_torch"])]
    assert_rows(got["multi"], mixed, 1e-12, "multi")


def test_sample_weights_line_up_with_the_batch_axis(samebits, scenario):
    keras2 = reference("sample_weights")["runs"][0]["results"]
    cases = [case for case in keras2 if case["loss"] in ("builtin", "per_step", "per_sample")]
    script = f"""
        local axes = {{ per_step = 2, per_sample = {{ 1, 2 }} }}
        for _, case in ipairs({lua([{key: case[key] for key in case if case[key]} for case in cases])}) do
          local y = 0.25 * sb.reshape(sb.arange(case.N * case.T * 2, {{ dtype = "float32" }}), {{ case.N, case.T, 2 }})
          local all = sb.slice(sb.tensor {{ 1, 0, 2, 5 }}, {{ axis = 0, stop = case.N }})
          local options = {{ weights = case.weights_shape and sb.reshape(all, case.weights_shape) }}
          sb.metric("loss", case.loss == "builtin" and sb.losses.mse(sb.zeros_like(y), y, options)
            or sb.losses.reduce(sb.mean(y * y, {{ axis = axes[case.loss] }}), options))
        end
    """
    assert_rows(samebits.metrics(scenario(script))["loss"], [[case["eager"]] for case in cases], 1e-5, "loss")
