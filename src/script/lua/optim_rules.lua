-- The update rules. Where PyTorch and Keras differ, `style` chooses.
local sb, core = ...
local check, optim = core.check, core.optim

local function rule_options(what, options, defaults)
  defaults.style = "torch"
  options = optim.options(what, options, defaults)
  check.one_of(what, "style", options.style, { "torch", "keras" })
  check.non_negative(what, "weight_decay", options.weight_decay)
  local lr = options.lr
  local is_scalar = check.is_tensor(lr) and #lr:shape() == 0
  check.that(type(lr) == "function" or is_scalar or (type(lr) == "number" and lr >= 0), what, "lr",
    "a number of at least 0, a scalar variable or a schedule", lr)
  return options
end

-- The current rate, as a number or as a scalar of the given type.
local function learning_rate(optimizer, lr, dtype)
  if type(lr) == "function" then
    lr = lr(sb.cast(optimizer.iterations, dtype))
  end
  if type(lr) == "number" then
    return lr
  end
  check.shape(optimizer._what, "the learning rate", lr, {})
  return core.as_dtype(lr, dtype)
end

-- `prepare(lr, dtype)` works out a step's scalars once, and returns a function (i, value, gradient) -> new value.
-- The counter exists only if something reads it: plain SGD has no state that a checkpoint could miss.
local function set_rule(optimizer, options, counts, prepare)
  if counts or type(options.lr) == "function" then
    optim.count_iterations(optimizer)
  end
  if core.kind(options.lr) == "variable" then
    table.insert(optimizer._state, options.lr)
  end
  optimizer._update = function(gradients)
    local rules = {}
    for i, parameter in ipairs(optimizer._parameters) do
      local dtype = core.wide_dtype(parameter)
      rules[dtype] = rules[dtype] or prepare(learning_rate(optimizer, options.lr, dtype), dtype)
      local updated = rules[dtype](i, core.widen(parameter), core.as_dtype(gradients[i], dtype))
      parameter:assign(core.as_dtype(updated, parameter:dtype()))
    end
    optimizer:skip()
  end
  return optimizer
end

local function with_l2_penalty(gradient, value, weight_decay)
  return weight_decay > 0 and gradient + weight_decay * value or gradient
end

sb.optim.sgd = core.export(function(parameters, options)
  options = rule_options("sgd", options, { lr = 0.01, momentum = 0, nesterov = false, weight_decay = 0 })
  local momentum = check.fraction("sgd", "momentum", options.momentum)
  local nesterov = check.boolean("sgd", "nesterov", options.nesterov)
  local optimizer = optim.new("sgd", parameters, options)
  local velocities = momentum > 0 and optim.slots(optimizer, "momentum")

  local function accelerate(i, push)
    local velocity = momentum * velocities[i] + push
    velocities[i]:assign(velocity)
    return nesterov and momentum * velocity + push or velocity
  end

  return set_rule(optimizer, options, false, function(lr)
    return function(i, value, gradient)
      gradient = with_l2_penalty(gradient, value, options.weight_decay)
      if not velocities then
        return value - lr * gradient
      elseif options.style == "keras" then
        return value + accelerate(i, -lr * gradient)
      end
      return value - lr * accelerate(i, gradient)
    end
  end)
end)

local function adaptive_options(what, options, defaults)
  defaults.lr, defaults.beta1, defaults.beta2, defaults.epsilon = 0.001, 0.9, 0.999, core.none
  options = rule_options(what, options, defaults)
  for _, name in ipairs { "beta1", "beta2" } do
    local beta = options[name]
    check.that(type(beta) == "number" and beta >= 0 and beta < 1, what, name, "at least 0 and below 1", beta)
  end
  options.epsilon = check.non_negative(what, "epsilon", options.epsilon or (options.style == "keras" and 1e-7 or 1e-8))
  return options
end

-- Returns a function (i, gradient) -> the new running means of the gradient and of its square.
local function moments(optimizer, options)
  local first, second = optim.slots(optimizer, "m"), optim.slots(optimizer, "v")
  local beta1, beta2 = options.beta1, options.beta2
  return function(i, gradient)
    local m = beta1 * first[i] + (1 - beta1) * gradient
    local v = beta2 * second[i] + (1 - beta2) * (gradient * gradient)
    first[i]:assign(m)
    second[i]:assign(v)
    return m, v
  end
end

local function adam(what, parameters, options, decoupled)
  options = adaptive_options(what, options, { weight_decay = decoupled and 0.01 or 0 })
  local optimizer = optim.new(what, parameters, options)
  local advance = moments(optimizer, options)

  return set_rule(optimizer, options, true, function(lr, dtype)
    local t = sb.cast(optimizer.iterations + 1, dtype)
    local root_correction = sb.sqrt(1 - sb.pow(options.beta2, t))
    local step_size = lr * root_correction / (1 - sb.pow(options.beta1, t))
    -- PyTorch adds epsilon to the corrected root, Keras to the uncorrected one.
    local epsilon = options.style == "torch" and options.epsilon * root_correction or options.epsilon
    local kept = decoupled and options.weight_decay > 0 and 1 - lr * options.weight_decay
    return function(i, value, gradient)
      local m, v = advance(i, decoupled and gradient or with_l2_penalty(gradient, value, options.weight_decay))
      return (kept and value * kept or value) - step_size * m / (sb.sqrt(v) + epsilon)
    end
  end)
end

sb.optim.adam = core.export(function(parameters, options)
  return adam("adam", parameters, options, false)
end)

sb.optim.adamw = core.export(function(parameters, options)
  return adam("adamw", parameters, options, true)
end)

sb.optim.radam = core.export(function(parameters, options)
  options = adaptive_options("radam", options, { weight_decay = 0, threshold = 5, precision = "float64" })
  local precision = check.one_of("radam", "precision", options.precision, { "float64", "float32" })
  local threshold = options.threshold
  check.that(type(threshold) == "number" and threshold >= 4, "radam", "threshold", "at least 4", threshold)
  local optimizer = optim.new("radam", parameters, options)
  local advance = moments(optimizer, options)
  local beta2 = sb.tensor(options.beta2, { dtype = precision })
  local top = 2 / (1 - beta2) - 1
  local top_term = top / ((top - 4) * (top - 2))
  local reaches = options.style == "keras" and sb.greater_equal or sb.greater

  return set_rule(optimizer, options, true, function(lr, dtype)
    local t = sb.cast(optimizer.iterations + 1, precision)
    local power = sb.pow(beta2, t)
    local correction = 1 - power
    -- Two numbers near 2000 cancel here: in float32, one ULP of the power moves rho by 0.02.
    local rho = top - 2 * t * power / correction
    local rectified = reaches(rho, threshold)
    local safe_rho = sb.maximum(rho, 4)
    local rectifier = sb.sqrt((safe_rho - 4) * (safe_rho - 2) * top_term / safe_rho)
    local root_correction = sb.sqrt(correction)
    local gain = sb.where(rectified, rectifier * root_correction, 1) / (1 - sb.pow(options.beta1, t))
    local step_size = lr * core.as_dtype(gain, dtype)
    -- The reverse of Adam: Addons adds epsilon to the corrected root, PyTorch to the uncorrected one.
    local epsilon = options.epsilon
    if options.style == "keras" then
      epsilon = epsilon * core.as_dtype(root_correction, dtype)
    end
    return function(i, value, gradient)
      local m, v = advance(i, with_l2_penalty(gradient, value, options.weight_decay))
      return value - step_size * m / sb.where(rectified, sb.sqrt(v) + epsilon, 1)
    end
  end)
end)
