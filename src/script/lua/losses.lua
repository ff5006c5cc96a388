-- Losses. Nothing broadcasts by accident: a target has the prediction's shape, and weights line up from the batch axis.
local sb, core = ...
local check = core.check

sb.losses = {}

local function loss_options(what, options, defaults)
  defaults.weights, defaults.mask, defaults.reduction = core.none, core.none, "mean"
  options = core.options(what, options, defaults)
  check.one_of(what, "reduction", options.reduction, { "mean", "mean_over_all", "sum", "none" })
  return options
end

-- Converts `factor` to the rank and type of `losses`. It adds axes at the end, whereas NumPy would add them in front.
local function aligned(what, name, factor, losses)
  local shape, target = check.tensor(what, name, factor), losses:shape()
  local rank = #shape
  while #shape > 1 and shape[#shape] == 1 do
    shape[#shape] = nil
  end
  local fits = #shape >= 1 and #shape <= #target
  for axis, size in ipairs(target) do
    fits = fits and (shape[axis] or size) == size
    shape[axis] = shape[axis] or 1
  end
  if not fits then
    core.fail("%s: %s has shape %s, which is not the leading part of the losses' shape %s", what, name,
      check.shape_text(factor:shape()), check.shape_text(target))
  end
  return core.as_dtype(rank == #target and factor or sb.reshape(factor, shape), losses:dtype())
end

local function reduce(what, losses, options)
  local mask = options.mask and aligned(what, "mask", options.mask, losses)
  if options.weights then
    losses = losses * aligned(what, "weights", options.weights, losses)
  end
  losses = mask and losses * mask or losses
  if options.reduction == "none" then
    return losses
  elseif options.reduction == "sum" then
    return sb.sum(losses)
  elseif mask and options.reduction == "mean" then
    local kept = sb.sum(mask) * (losses:size() // math.max(mask:size(), 1))
    return sb.sum(losses) / (kept + sb.cast(sb.equal(kept, 0), losses:dtype()))
  end
  return sb.mean(losses)
end

local function wide_pair(what, prediction, target)
  check.shape(what, "the target", target, check.tensor(what, "the prediction", prediction))
  prediction = core.widen(prediction)
  return prediction, core.as_dtype(target, prediction:dtype())
end

sb.losses.reduce = core.export(function(losses, options)
  check.tensor("reduce", "the losses", losses)
  return reduce("reduce", core.widen(losses), loss_options("reduce", options, {}))
end)

sb.losses.mse = core.export(function(prediction, target, options)
  prediction, target = wide_pair("mse", prediction, target)
  local residual = prediction - target
  return reduce("mse", residual * residual, loss_options("mse", options, {}))
end)

sb.losses.binary_cross_entropy = core.export(function(prediction, target, options)
  local what = "binary_cross_entropy"
  options = loss_options(what, options, { from_logits = false, epsilon = 1e-7 })
  local x, t = wide_pair(what, prediction, target)
  if check.boolean(what, "from_logits", options.from_logits) then
    -- Written with abs, because the gradient of relu(x) - x t at x = 0 would be off by a half.
    local magnitude = sb.abs(x)
    return reduce(what, 0.5 * magnitude + x * (0.5 - t) + sb.log1p(sb.exp(-magnitude)), options)
  end
  local epsilon = check.fraction(what, "epsilon", options.epsilon)
  local p = epsilon > 0 and sb.clip(x, epsilon, 1 - epsilon) or x
  return reduce(what, (t - 1) * sb.log1p(-p) - t * sb.log(p), options)
end)

sb.losses.softmax_cross_entropy = core.export(function(logits, labels, options)
  local what = "softmax_cross_entropy"
  options = loss_options(what, options, {})
  local shape = check.tensor(what, "the logits", logits)
  check.that(#shape >= 2, what, "the logits", "of rank 2 or more", logits)
  check.tensor(what, "the labels", labels)
  local log_p = sb.nn.log_softmax(core.widen(logits))
  if check.is_float(labels) then
    check.shape(what, "labels given as probabilities (cast class numbers to int32)", labels, shape)
    return reduce(what, -sb.sum(log_p * core.as_dtype(labels, log_p:dtype()), { axis = -1 }), options)
  end
  local count = table.remove(shape)
  check.shape(what, "the labels", labels, shape)
  local classes, class_shape = sb.arange(count), {}
  for axis = 1, #shape + 1 do
    class_shape[axis] = axis <= #shape and 1 or count
  end
  -- The gather refuses a label that is out of range, which would otherwise count as a loss of zero.
  local chosen = sb.equal(sb.expand_dims(sb.gather(classes, labels), -1), sb.reshape(classes, class_shape))
  return reduce(what, -sb.sum(sb.where(chosen, log_p, 0), { axis = -1 }), options)
end)
