-- Layers as objects that own their variables. Given `inputs`, a layer makes them at once; otherwise at its first call.
local sb, core = ...
local check = core.check

sb.layers = {}

local Layer = core.class()

function Layer:__call(x, options)
  options = core.options(self._what, options, { training = true, mask = core.none })
  local shape = check.tensor(self._what, "the input", x)
  if self._build then
    check.that(#shape >= 2, self._what, "the input", "of rank 2 or more", x)
    local build = self._build
    self._build = nil
    build(shape[#shape], true)
  end
  return self._forward(x, options)
end

local function collect(layer, trainable_only, seen, found)
  if layer._build then
    core.fail("layer '%s' has no variables yet: give it `inputs`, or call it once first", layer._name)
  end
  for _, owned in ipairs(layer._owned) do
    if not seen[owned.variable:name()] and (owned.trainable or not trainable_only) then
      seen[owned.variable:name()] = true
      table.insert(found, owned.variable)
    end
  end
  for _, child in ipairs(layer._children) do
    collect(child, trainable_only, seen, found)
  end
  return found
end

function Layer:parameters()
  return collect(self, true, {}, {})
end

function Layer:variables()
  return collect(self, false, {}, {})
end

local function is_layer(x)
  return core.kind(x) == "table" and x._forward ~= nil
end

local function new_layer(what, name, children, forward)
  check.that(name == nil or type(name) == "string", what, "name", "a string", name)
  return setmetatable(
    { _what = what, _name = name or core.unique_name(what), _owned = {}, _children = children, _forward = forward },
    Layer)
end

local function weighted_options(what, options, defaults)
  defaults.name, defaults.inputs, defaults.dtype = core.none, core.none, "float32"
  options = core.options(what, options, defaults)
  check.one_of(what, "dtype", options.dtype, { "float32", "float64", "float16", "bfloat16" })
  return options
end

-- `build(add, inputs)` makes the variables with add(name, shape, initializer, trainable); they become fields.
local function weighted_layer(what, options, build, forward)
  local layer
  layer = new_layer(what, options.name, {}, function(x, call_options)
    return forward(layer, x, call_options)
  end)
  local function make_variables(inputs, lazily)
    build(function(name, shape, initializer, trainable)
      local full_name = layer._name .. "/" .. name
      local function initial()
        local value = initializer(shape, { stream = full_name })
        check.shape(what, "the initializer's result", value, shape)
        return core.as_dtype(value, options.dtype)
      end
      -- Inside a graph, pass the initializer as a function, or its draw would run at every step.
      layer[name] = sb.variable(full_name, lazily and initial or initial())
      table.insert(layer._owned, { variable = layer[name], trainable = trainable ~= false })
    end, inputs)
  end
  if options.inputs then
    make_variables(check.integer(what, "inputs", options.inputs, 1))
  else
    layer._build = make_variables
  end
  return layer
end

local function zeros(shape)
  return sb.zeros(shape)
end

local function ones(shape)
  return sb.ones(shape)
end

local function fans(shape)
  local window = 1
  for axis = 1, #shape - 2 do
    window = window * shape[axis]
  end
  return window * shape[#shape - 1], window * shape[#shape]
end

local INITIALIZERS = {
  zeros = zeros,
  glorot = function(shape, draw)
    local fan_in, fan_out = fans(shape)
    local limit = math.sqrt(6 / (fan_in + fan_out))
    return sb.random.uniform(shape, { stream = draw.stream, low = -limit, high = limit })
  end,
  he = function(shape, draw)
    return sb.random.normal(shape, { stream = draw.stream, stddev = math.sqrt(2 / fans(shape)) })
  end,
  normal = function(shape, draw)
    return sb.random.normal(shape, draw)
  end,
}

local function initializer_of(what, choice)
  if type(choice) == "function" then
    return choice
  end
  return INITIALIZERS[check.one_of(what, "initializer", choice, { "glorot", "he", "normal", "zeros" })]
end

local function activation_of(what, choice)
  if choice == nil then
    return function(x)
      return x
    end
  elseif type(choice) == "function" then
    return choice
  end
  check.one_of(what, "activation", choice, { "relu", "tanh", "sigmoid", "gelu", "softmax" })
  return rawget(sb.nn, choice) or sb[choice]
end

-- Dense and convolutional layers: `window` has the weights' leading sizes, and `apply` is the functional form.
local function affine_layer(what, options, window, outputs, apply)
  local initializer, activation = initializer_of(what, options.initializer), activation_of(what, options.activation)
  check.boolean(what, "bias", options.bias)
  return weighted_layer(what, options, function(add, inputs)
    add("w", core.append(window, { inputs, outputs }), initializer)
    if options.bias then
      add("b", { outputs }, zeros)
    end
  end, function(layer, x)
    return activation(apply(x, layer.w, layer.b))
  end)
end

local function affine_options(what, options, defaults)
  defaults.bias, defaults.activation, defaults.initializer = true, core.none, "glorot"
  return weighted_options(what, options, defaults)
end

sb.layers.dense = core.export(function(options)
  options = affine_options("dense", options, { units = core.none })
  return affine_layer("dense", options, {}, check.integer("dense", "units", options.units, 1), sb.nn.dense)
end)

for rank, what in ipairs { "conv1d", "conv2d" } do
  sb.layers[what] = core.export(function(options)
    options = affine_options(what, options,
      { filters = core.none, size = 3, stride = 1, dilation = 1, padding = "valid" })
    local window = core.per_axis(what, "size", options.size, rank, 1)
    local geometry = { stride = options.stride, dilation = options.dilation, padding = options.padding }
    return affine_layer(what, options, window, check.integer(what, "filters", options.filters, 1), function(x, w, b)
      return sb.nn[what](x, w, b, geometry)
    end)
  end)
end

for _, what in ipairs { "max_pool", "average_pool" } do
  sb.layers[what] = core.export(function(options)
    options = core.options(what, options, { size = 2, stride = core.none, padding = "valid" })
    return new_layer(what, nil, {}, function(x)
      return sb.nn[what](x, { size = options.size, stride = options.stride, padding = options.padding })
    end)
  end)
end

sb.layers.flatten = core.export(function()
  return new_layer("flatten", nil, {}, function(x)
    return sb.reshape(x, { x:shape()[1], -1 })
  end)
end)

sb.layers.dropout = core.export(function(options)
  options = core.options("dropout", options, { rate = 0.5, name = core.none })
  check.fraction("dropout", "rate", options.rate)
  local layer
  layer = new_layer("dropout", options.name, {}, function(x, call)
    return call.training and options.rate > 0 and sb.random.dropout(x, options.rate, { stream = layer._name }) or x
  end)
  return layer
end)

sb.layers.embedding = core.export(function(options)
  options = weighted_options("embedding", options, { units = core.none, initializer = "normal" })
  check.integer("embedding", "inputs, the number of rows,", options.inputs, 1)
  local units = check.integer("embedding", "units", options.units, 1)
  return weighted_layer("embedding", options, function(add, rows)
    add("table", { rows, units }, initializer_of("embedding", options.initializer))
  end, function(layer, indices)
    return sb.nn.embedding(layer.table, indices)
  end)
end)

local function add_scale_and_shift(add, channels)
  add("gamma", { channels }, ones)
  add("beta", { channels }, zeros)
end

sb.layers.layer_norm = core.export(function(options)
  options = weighted_options("layer_norm", options, { epsilon = 1e-5 })
  return weighted_layer("layer_norm", options, add_scale_and_shift, function(layer, x)
    return sb.nn.layer_norm(x, layer.gamma, layer.beta, { epsilon = options.epsilon })
  end)
end)

sb.layers.batch_norm = core.export(function(options)
  options = weighted_options("batch_norm", options, { epsilon = 1e-5, momentum = 0.1 })
  return weighted_layer("batch_norm", options, function(add, channels)
    add_scale_and_shift(add, channels)
    add("running_mean", { channels }, zeros, false)
    add("running_var", { channels }, ones, false)
  end, function(layer, x, call)
    local y, mean, variance = sb.nn.batch_norm(x, layer.gamma, layer.beta, layer.running_mean, layer.running_var,
      { training = call.training, momentum = options.momentum, epsilon = options.epsilon })
    if call.training then
      layer.running_mean:assign(mean)
      layer.running_var:assign(variance)
    end
    return y
  end)
end)

sb.layers.lstm = core.export(function(options)
  options = weighted_options("lstm", options,
    { units = core.none, bidirectional = false, sequences = true, initializer = "glorot" })
  local units = check.integer("lstm", "units", options.units, 1)
  local suffixes = check.boolean("lstm", "bidirectional", options.bidirectional) and { "", "_reverse" } or { "" }
  local initializer = initializer_of("lstm", options.initializer)
  check.boolean("lstm", "sequences", options.sequences)
  local function open_forget_gate()
    return sb.pad(sb.ones { units }, { { units, 2 * units } })
  end
  return weighted_layer("lstm", options, function(add, inputs)
    for _, suffix in ipairs(suffixes) do
      add("w" .. suffix, { inputs, 4 * units }, initializer)
      add("u" .. suffix, { units, 4 * units }, initializer)
      add("b" .. suffix, { 4 * units }, open_forget_gate)
    end
  end, function(layer, x)
    local outputs = {}
    for i, suffix in ipairs(suffixes) do
      local w, u, b = layer["w" .. suffix], layer["u" .. suffix], layer["b" .. suffix]
      local sequence, last = sb.nn.lstm(x, w, u, b, { reverse = i == 2 })
      outputs[i] = options.sequences and sequence or last
    end
    return outputs[2] and sb.concatenate(outputs, { axis = -1 }) or outputs[1]
  end)
end)

sb.layers.attention = core.export(function(options)
  options = weighted_options("attention", options, { heads = 1, causal = false, initializer = "glorot" })
  local heads = check.integer("attention", "heads", options.heads, 1)
  local initializer = initializer_of("attention", options.initializer)
  return weighted_layer("attention", options, function(add, width)
    if width % heads ~= 0 then
      core.fail("attention: %d heads do not divide the input's %d features", heads, width)
    end
    for _, name in ipairs { "query", "key", "value", "output" } do
      add(name, { width, width }, initializer)
    end
  end, function(layer, x, call)
    local batch, steps, width = check.shape("attention", "the input", x, { "batch", "time", "features" })
    local function by_head(w)
      return sb.transpose(sb.reshape(sb.nn.dense(x, w), { batch, steps, heads, width // heads }), { 0, 2, 1, 3 })
    end
    local mask = call.mask and check.shape("attention", "mask", call.mask, { batch, steps })
      and sb.reshape(call.mask, { batch, 1, 1, steps })
    local mixed = sb.nn.attention(by_head(layer.query), by_head(layer.key), by_head(layer.value),
      { causal = options.causal, mask = mask })
    return sb.nn.dense(sb.reshape(sb.transpose(mixed, { 0, 2, 1, 3 }), { batch, steps, width }), layer.output)
  end)
end)

sb.layers.compose = core.export(function(children, forward)
  for i, child in ipairs(check.list("compose", "the first argument", children, "layers")) do
    check.that(is_layer(child), "compose", "item " .. i, "a layer", child)
  end
  return new_layer("compose", nil, core.append({}, children), check.callable("compose", "the second argument", forward))
end)

sb.layers.sequential = core.export(function(stages)
  stages = core.append({}, check.list("sequential", "the argument", stages, "layers and functions"))
  local children = {}
  for i, stage in ipairs(stages) do
    check.that(is_layer(stage) or type(stage) == "function", "sequential", "item " .. i, "a layer or a function", stage)
    children[#children + 1] = is_layer(stage) and stage or nil
  end
  return new_layer("sequential", nil, children, function(x, call)
    for _, stage in ipairs(stages) do
      x = is_layer(stage) and stage(x, call) or stage(x)
    end
    return x
  end)
end)

sb.layers.tcn = core.export(function(options)
  options = weighted_options("tcn", options, { filters = core.none, size = 3, dilations = { 1, 2, 4 }, dropout = 0 })
  local name = options.name or core.unique_name("tcn")
  local filters = check.integer("tcn", "filters", options.filters, 1)
  local stages = {
    sb.layers.dense { name = name .. "/input", inputs = options.inputs, units = filters, dtype = options.dtype },
  }
  for i, dilation in ipairs(check.list("tcn", "dilations", options.dilations, "integers")) do
    local block = sb.layers.sequential {
      sb.layers.conv1d { name = name .. "/conv" .. i, inputs = filters, filters = filters, size = options.size,
        dilation = dilation, padding = "causal", activation = "relu", dtype = options.dtype },
      sb.layers.dropout { name = name .. "/dropout" .. i, rate = options.dropout },
    }
    stages[i + 1] = sb.layers.compose({ block }, function(x, call)
      return x + block(x, call)
    end)
  end
  return sb.layers.sequential(stages)
end)
