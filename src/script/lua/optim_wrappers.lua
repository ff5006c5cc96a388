-- Optimizers that drive others. An inner optimizer is any table with :parameters(), :variables() and :apply(grads).
local sb, core = ...
local check, optim = core.check, core.optim

local function check_inner(what, name, inner)
  local complete = core.kind(inner) == "table" and inner.parameters and inner.variables and inner.apply
  return check.that(complete, what, name, "an optimizer, with the methods parameters, variables and apply", inner)
end

local function wrap(what, inner, options)
  return optim.new(what, check_inner(what, "the first argument", inner):parameters(), options, { inner })
end

local function do_nothing() end

sb.optim.lookahead = core.export(function(inner, options)
  options = optim.options("lookahead", options,
    { sync_period = 6, slow_step_size = 0.5, inner_clipping = true, counter_dtype = "int64" })
  local period = check.integer("lookahead", "sync_period", options.sync_period, 1)
  local slow_step_size = check.fraction("lookahead", "slow_step_size", options.slow_step_size)
  check.boolean("lookahead", "inner_clipping", options.inner_clipping)
  check.one_of("lookahead", "counter_dtype", options.counter_dtype, { "int64", "int32" })
  local optimizer = wrap("lookahead", inner, options)
  local slow = optim.slots(optimizer, "slow")
  optim.count_iterations(optimizer, options.counter_dtype)
  local count = optimizer.iterations
  local started = optim.state(optimizer, "started", sb.tensor(false, { dtype = "bool" }))

  -- The slow weights are copied at the first update, since pretrained weights may be loaded before it.
  local function start()
    for i, parameter in ipairs(optimizer._parameters) do
      slow[i]:assign(core.widen(parameter))
    end
    started:assign(sb.tensor(true, { dtype = "bool" }))
  end

  local function synchronise()
    for i, parameter in ipairs(optimizer._parameters) do
      local value = slow[i] + slow_step_size * (core.widen(parameter) - slow[i])
      slow[i]:assign(value)
      parameter:assign(core.as_dtype(value, parameter:dtype()))
    end
  end

  optimizer._update = function(gradients)
    sb.cond(started, do_nothing, start)
    if options.inner_clipping or not inner._update then
      inner:apply(gradients)
    else
      inner._update(gradients)
    end
    count:assign(count + 1)
    sb.cond(sb.equal(count // period * period, count), synchronise, do_nothing)
  end
  return optimizer
end)

sb.optim.multi = core.export(function(optimizers, options)
  options = optim.options("multi", options, {})
  local parameters, ends = {}, { [0] = 0 }
  for i, inner in ipairs(check.list("multi", "the first argument", optimizers, "optimizers")) do
    ends[i] = #core.append(parameters, check_inner("multi", "item " .. i, inner):parameters())
  end
  local optimizer = optim.new("multi", parameters, options, core.append({}, optimizers))
  optimizer._update = function(gradients)
    for i, inner in ipairs(optimizer._inner) do
      inner:apply(table.move(gradients, ends[i - 1] + 1, ends[i], 1, {}))
    end
  end
  return optimizer
end)

sb.optim.loss_scale = core.export(function(inner, options)
  options = core.options("loss_scale", options,
    { initial_scale = 32768, growth_steps = 2000, count_skipped = false, name = core.none })
  check.positive("loss_scale", "initial_scale", options.initial_scale)
  local growth_steps = check.integer("loss_scale", "growth_steps", options.growth_steps, 1)
  check.boolean("loss_scale", "count_skipped", options.count_skipped)
  local optimizer = wrap("loss_scale", inner, options)
  local scale = optim.state(optimizer, "scale", sb.tensor(options.initial_scale, { dtype = "float32" }))
  local streak = optim.state(optimizer, "finite_steps", sb.tensor(0, { dtype = "int32" }))
  optimizer.loss_scale = scale

  local function grow()
    streak:assign((streak + 1) % growth_steps)
    local doubled = scale * 2
    scale:assign(sb.where(sb.logical_and(sb.equal(streak, 0), sb.isfinite(doubled)), doubled, scale))
  end

  local function back_off()
    streak:assign(sb.zeros_like(streak))
    scale:assign(sb.maximum(scale / 2, 1))
    if options.count_skipped then
      optimizer:skip()
    end
  end

  optimizer.scale = core.export(function(_, loss)
    check.tensor("loss_scale", "the argument of :scale", loss)
    return core.widen(loss) * scale
  end)

  optimizer._update = function(gradients)
    local unscaled, finite = {}, nil
    for i, gradient in ipairs(gradients) do
      unscaled[i] = core.widen(gradient) / scale
      local all_finite = sb.all(sb.isfinite(unscaled[i]))
      finite = finite and sb.logical_and(finite, all_finite) or all_finite
    end
    sb.cond(finite, function()
      inner:apply(unscaled)
      grow()
    end, back_off)
    return finite
  end
  return optimizer
end)
