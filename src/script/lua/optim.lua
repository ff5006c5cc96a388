-- What all optimizers share: their methods, gradient clipping, and state that lives in variables, where graphs and
-- checkpoints see it.
local sb, core = ...
local check = core.check

sb.optim = {}

local function squared_norm(gradient)
  local wide = core.widen(gradient)
  return sb.sum(wide * wide)
end

local function shrink_factor(norm, limit)
  return limit / sb.maximum(norm, limit)
end

local function shrink(gradient, factor)
  return core.as_dtype(core.widen(gradient) * core.as_dtype(factor, core.wide_dtype(gradient)), gradient:dtype())
end

local function check_clipping(what, gradients, limit)
  for i, gradient in ipairs(check.list(what, "the first argument", gradients, "gradients")) do
    check.tensor(what, "gradient " .. i, gradient)
  end
  check.positive(what, "the limit", limit)
end

sb.optim.clip_by_norm = core.export(function(gradients, limit)
  check_clipping("clip_by_norm", gradients, limit)
  local clipped = {}
  for i, gradient in ipairs(gradients) do
    clipped[i] = shrink(gradient, shrink_factor(sb.sqrt(squared_norm(gradient)), limit))
  end
  return clipped
end)

sb.optim.clip_by_global_norm = core.export(function(gradients, limit)
  check_clipping("clip_by_global_norm", gradients, limit)
  local total = squared_norm(gradients[1])
  for i = 2, #gradients do
    total = total + squared_norm(gradients[i])
  end
  local norm = sb.sqrt(total)
  local factor = shrink_factor(norm, limit)
  local clipped = {}
  for i, gradient in ipairs(gradients) do
    clipped[i] = shrink(gradient, factor)
  end
  return clipped, norm
end)

local Optimizer = core.class()

function Optimizer:parameters()
  return core.append({}, self._parameters)
end

-- Assigning the rate, as one would in Keras, has no effect here, so it is an error.
function Optimizer:__newindex(name, value)
  if name == "lr" or name == "learning_rate" then
    core.fail("%s: setting %s has no effect; give lr an sb.variable, and assign to that", self._what, name)
  end
  rawset(self, name, value)
end

function Optimizer:variables()
  local variables = core.append({}, self._state)
  for _, inner in ipairs(self._inner) do
    core.append(variables, inner:variables())
  end
  return variables
end

function Optimizer:apply(gradients)
  if core.kind(self) ~= "table" or not self._update then
    core.fail("apply is a method: write optimizer:apply(grads), with a colon")
  end
  check.list(self._what, "the argument of apply", gradients, "gradients")
  if #gradients ~= #self._parameters then
    core.fail("%s: apply got %d gradients for %d variables", self._what, #gradients, #self._parameters)
  end
  for i, parameter in ipairs(self._parameters) do
    check.shape(self._what, "the gradient of '" .. parameter:name() .. "'", gradients[i], parameter:shape())
  end
  return self._update(self._clip(gradients))
end

-- Counts a step that makes no update.
function Optimizer:skip()
  if self.iterations then
    self.iterations:assign(self.iterations + 1)
  end
  for _, inner in ipairs(self._inner) do
    if inner.skip then
      inner:skip()
    end
  end
end

local function check_parameters(what, parameters)
  if core.kind(parameters) == "table" and parameters.parameters then
    core.fail("%s: the first argument must be a list of variables; pass model:parameters()", what)
  end
  local seen = {}
  for i, parameter in ipairs(check.list(what, "the first argument", parameters, "variables")) do
    check.that(core.kind(parameter) == "variable" and check.is_float(parameter), what, "item " .. i,
      "a variable of floats", parameter)
    if seen[parameter:name()] then
      core.fail("%s: variable '%s' is listed twice, and would be updated twice", what, parameter:name())
    end
    seen[parameter:name()] = true
  end
end

local function clipper(what, options)
  local each, global = options.clipnorm, options.global_clipnorm
  if each and global then
    core.fail("%s: give clipnorm or global_clipnorm, not both", what)
  elseif each or global then
    check.positive(what, each and "clipnorm" or "global_clipnorm", each or global)
  end
  return function(gradients)
    if each then
      return sb.optim.clip_by_norm(gradients, each)
    elseif global then
      return (sb.optim.clip_by_global_norm(gradients, global))
    end
    return gradients
  end
end

local optim = {}
core.optim = optim

-- Reads an optimizer's options, including the name and the clipping options that all optimizers take.
function optim.options(what, options, defaults)
  defaults.name, defaults.clipnorm, defaults.global_clipnorm = core.none, core.none, core.none
  return core.options(what, options, defaults)
end

-- The caller adds state and sets `_update`, a function of the clipped gradients.
function optim.new(what, parameters, options, inner)
  check_parameters(what, parameters)
  check.that(options.name == nil or type(options.name) == "string", what, "name", "a string", options.name)
  return setmetatable({
    _what = what,
    _name = options.name or core.unique_name(what),
    _parameters = core.append({}, parameters),
    _inner = inner or {},
    _state = {},
    _clip = clipper(what, options),
  }, Optimizer)
end

function optim.state(optimizer, name, initial)
  local variable = sb.variable(optimizer._name .. "/" .. name, initial)
  table.insert(optimizer._state, variable)
  return variable
end

-- One variable of zeros for each parameter.
function optim.slots(optimizer, name)
  local slots = {}
  for i, parameter in ipairs(optimizer._parameters) do
    local zeros = sb.zeros(parameter:shape(), { dtype = core.wide_dtype(parameter) })
    slots[i] = optim.state(optimizer, parameter:name() .. "/" .. name, zeros)
  end
  return slots
end

function optim.count_iterations(optimizer, dtype)
  optimizer.iterations = optim.state(optimizer, "iterations", sb.tensor(0, { dtype = dtype or "int32" }))
end
