-- Learning-rate schedules: functions from the number of updates made so far, a scalar tensor, to a rate.
local sb, core = ...
local check = core.check

sb.optim.cosine_decay = core.export(function(options)
  options = core.options("cosine_decay", options, { lr = core.none, steps = core.none, warmup = 0, final = 0 })
  local peak = check.positive("cosine_decay", "lr", options.lr)
  local final = check.non_negative("cosine_decay", "final", options.final)
  local warmup = check.integer("cosine_decay", "warmup", options.warmup, 0)
  local steps = check.integer("cosine_decay", "steps", options.steps, warmup + 1)
  return core.export(function(step)
    local progress = sb.clip((step - warmup) / (steps - warmup), 0, 1)
    local lr = final + 0.5 * (peak - final) * (1 + sb.cos(math.pi * progress))
    return warmup > 0 and lr * sb.minimum((step + 1) / warmup, 1) or lr
  end)
end)

sb.optim.exponential_decay = core.export(function(options)
  options = core.options("exponential_decay", options,
    { lr = core.none, rate = core.none, steps = 1, staircase = false })
  local initial = check.positive("exponential_decay", "lr", options.lr)
  local rate = check.positive("exponential_decay", "rate", options.rate)
  local steps = check.integer("exponential_decay", "steps", options.steps, 1)
  local staircase = check.boolean("exponential_decay", "staircase", options.staircase)
  return core.export(function(step)
    return initial * sb.pow(rate, staircase and step // steps or step / steps)
  end)
end)
