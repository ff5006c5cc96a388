-- Layers as plain functions of their inputs and weights. Channels come last.
local sb, core = ...
local check = core.check

sb.nn = {}

-- Mixed precision: the weights are cast to the type of a 16-bit input.
local function weights_for(x, weights)
  local dtype = x:dtype()
  return (dtype == "float16" or dtype == "bfloat16") and core.as_dtype(weights, dtype) or weights
end

-- Normalisers compute in a wide type, and cast the result back to the type of a float input.
local function narrow_like(result, x)
  return check.is_float(x) and core.as_dtype(result, x:dtype()) or result
end

local function channels_of(what, x, least_rank)
  local shape = check.tensor(what, "x", x)
  check.that(#shape >= least_rank, what, "x", "of rank " .. least_rank .. " or more", x)
  return shape[#shape]
end

local function affine(what, x, w, b)
  local y = sb.matmul(x, weights_for(x, w))
  if b == nil then
    return y
  end
  check.shape(what, "b", b, { w:shape()[2] })
  return y + weights_for(x, b)
end

local function part(x, axis, start, count, step)
  step = step or 1
  if count == x:shape()[axis + 1] then
    return x
  end
  return sb.slice(x, { axis = axis, start = start, stop = start + (count - 1) * step + 1, step = step })
end

local function join(parts, axis)
  return #parts == 1 and parts[1] or sb.concatenate(parts, { axis = axis })
end

sb.nn.dense = core.export(function(x, w, b)
  local inputs = channels_of("dense", x, 2)
  local rows = check.shape("dense", "w", w, { "inputs", "units" })
  if rows ~= inputs then
    core.fail("dense: x has %d features on its last axis, but the weights expect %d", inputs, rows)
  end
  return affine("dense", x, w, b)
end)

-- One view of x for each position in a sliding window. The gradient of slices, unlike a gather's, has a fixed order.
local function taps(what, x, axis, size, stride, dilation)
  local length, span = x:shape()[axis + 1], (size - 1) * dilation + 1
  if span > length then
    core.fail("%s: the window spans %d, but axis %d of x has only %d, padding included", what, span, axis, length)
  end
  local views = {}
  for k = 1, size do
    views[k] = part(x, axis, (k - 1) * dilation, (length - span) // stride + 1, stride)
  end
  return views
end

-- A setting for each of `count` axes, from one number or a list.
function core.per_axis(what, name, value, count, least)
  local is_list = core.kind(value) == "table"
  check.that(not is_list or #value == count, what, name, "an integer, or a list of " .. count, value)
  local values = {}
  for axis = 1, count do
    values[axis] = check.integer(what, name, is_list and value[axis] or value, least)
  end
  return values
end

local function pad_for_windows(what, x, padding, sizes, strides, dilations)
  local shape = x:shape()
  local widths, total = { { 0, 0 } }, 0
  for axis, size in ipairs(sizes) do
    local reach = (size - 1) * dilations[axis]
    local before, after = 0, 0
    if type(padding) ~= "string" then
      before = core.per_axis(what, "padding", padding, #sizes, 0)[axis]
      after = before
    elseif check.one_of(what, "padding", padding, { "valid", "same", "causal" }) == "causal" then
      before = reach
    elseif padding == "same" then
      local needed = math.max(reach - (shape[axis + 1] - 1) % strides[axis], 0)
      before, after = needed // 2, needed - needed // 2
    end
    widths[axis + 1], total = { before, after }, total + before + after
  end
  widths[#shape] = { 0, 0 }
  return total > 0 and sb.pad(x, widths) or x
end

local IMAGE_AXES = { { "batch", "time", "channels" }, { "batch", "height", "width", "channels" } }
local KERNEL_AXES = { { "size", "channels", "filters" }, { "height", "width", "channels", "filters" } }

local function convolution(what, rank)
  return core.export(function(x, w, b, options)
    options = core.options(what, options, { stride = 1, dilation = 1, padding = "valid" })
    local channels = select(-1, check.shape(what, "x", x, IMAGE_AXES[rank]))
    local sizes = { check.shape(what, "w", w, KERNEL_AXES[rank]) }
    local filters, expected = table.remove(sizes), table.remove(sizes)
    if channels ~= expected then
      core.fail("%s: x has %d channels on its last axis, but the weights expect %d", what, channels, expected)
    end
    local strides = core.per_axis(what, "stride", options.stride, rank, 1)
    local dilations = core.per_axis(what, "dilation", options.dilation, rank, 1)
    local patches = pad_for_windows(what, x, options.padding, sizes, strides, dilations)
    -- The last axis first, so that a patch's values lie in the order of w's.
    for axis = rank, 1, -1 do
      patches = join(taps(what, patches, axis, sizes[axis], strides[axis], dilations[axis]), rank + 1)
    end
    return affine(what, patches, sb.reshape(w, { -1, filters }), b)
  end)
end

sb.nn.conv1d = convolution("conv1d", 1)
sb.nn.conv2d = convolution("conv2d", 2)

local function combine_windows(what, x, sizes, strides, combine)
  for axis = #sizes, 1, -1 do
    local views = taps(what, x, axis, sizes[axis], strides[axis], 1)
    x = views[1]
    for k = 2, #views do
      x = combine(x, views[k])
    end
  end
  return x
end

-- Returns x padded with zeros, and the windows' sizes and strides. If there is any padding, a fourth result is 1 at
-- the positions of x and 0 in the padding.
local function pad_for_pooling(what, x, options)
  options = core.options(what, options, { size = 2, stride = core.none, padding = "valid" })
  local rank = channels_of(what, x, 3) and #x:shape() - 2
  local sizes = core.per_axis(what, "size", options.size, rank, 1)
  local strides = core.per_axis(what, "stride", options.stride or options.size, rank, 1)
  local dilations = core.per_axis(what, "dilation", 1, rank, 1)
  if type(options.padding) ~= "string" then
    for axis, width in ipairs(core.per_axis(what, "padding", options.padding, rank, 0)) do
      check.that(width < sizes[axis], what, "padding", "less than the window's size", options.padding)
    end
  end
  local padded = pad_for_windows(what, x, options.padding, sizes, strides, dilations)
  if padded:size() == x:size() then
    return padded, sizes, strides
  end
  local shape = { table.unpack(x:shape()) }
  shape[1], shape[#shape] = 1, 1
  return padded, sizes, strides, pad_for_windows(what, sb.ones(shape), options.padding, sizes, strides, dilations)
end

sb.nn.max_pool = core.export(function(x, options)
  local padded, sizes, strides, inside = pad_for_pooling("max_pool", x, options)
  if inside then
    padded = sb.where(sb.greater(inside, 0), padded, check.is_float(x) and -math.huge or sb.min(x))
  end
  return combine_windows("max_pool", padded, sizes, strides, sb.maximum)
end)

-- Padding does not count towards an average.
sb.nn.average_pool = core.export(function(x, options)
  check.tensor("average_pool", "x", x)
  local padded, sizes, strides, inside = pad_for_pooling("average_pool", core.widen(x), options)
  local total, count = combine_windows("average_pool", padded, sizes, strides, sb.add), 1
  for _, size in ipairs(sizes) do
    count = count * size
  end
  if inside then
    count = core.as_dtype(combine_windows("average_pool", inside, sizes, strides, sb.add), total:dtype())
  end
  return narrow_like(total / count, x)
end)

sb.nn.embedding = core.export(function(rows, indices)
  check.shape("embedding", "the table", rows, { "count", "width" })
  check.tensor("embedding", "indices", indices)
  check.that(not check.is_float(indices), "embedding", "indices", "integers", indices)
  return sb.gather(rows, indices)
end)

local function shifted_logits(what, x, options)
  local along = { axis = core.options(what, options, { axis = -1 }).axis, keepdims = true }
  channels_of(what, x, 1)
  local wide = core.widen(x)
  return wide - sb.max(sb.stop_gradient(wide), along), along
end

sb.nn.softmax = core.export(function(x, options)
  local shifted, along = shifted_logits("softmax", x, options)
  local weights = sb.exp(shifted)
  return narrow_like(weights / sb.sum(weights, along), x)
end)

sb.nn.log_softmax = core.export(function(x, options)
  local shifted, along = shifted_logits("log_softmax", x, options)
  return narrow_like(shifted - sb.log(sb.sum(sb.exp(shifted), along)), x)
end)

sb.nn.gelu = core.export(function(x)
  check.tensor("gelu", "x", x)
  local z = core.widen(x)
  return narrow_like(0.5 * z * (1 + sb.tanh(math.sqrt(2 / math.pi) * (z + 0.044715 * z * z * z))), x)
end)

local function scale_and_shift(what, x, centered, variance, gamma, beta, epsilon)
  local channels = { channels_of(what, x, 1) }
  check.shape(what, "gamma", gamma, channels)
  check.shape(what, "beta", beta, channels)
  check.non_negative(what, "epsilon", epsilon)
  return narrow_like(centered / sb.sqrt(variance + epsilon) * gamma + beta, x)
end

local function statistics(x, along)
  local wide = core.widen(x)
  local mean = sb.mean(wide, along)
  local centered = wide - mean
  return centered, sb.mean(centered * centered, along), mean
end

sb.nn.layer_norm = core.export(function(x, gamma, beta, options)
  options = core.options("layer_norm", options, { epsilon = 1e-5 })
  channels_of("layer_norm", x, 1)
  local centered, variance = statistics(x, { axis = -1, keepdims = true })
  return scale_and_shift("layer_norm", x, centered, variance, gamma, beta, options.epsilon)
end)

sb.nn.batch_norm = core.export(function(x, gamma, beta, running_mean, running_var, options)
  options = core.options("batch_norm", options, { training = true, momentum = 0.1, epsilon = 1e-5 })
  local channels = channels_of("batch_norm", x, 2)
  check.shape("batch_norm", "running_mean", running_mean, { channels })
  check.shape("batch_norm", "running_var", running_var, { channels })
  if not check.boolean("batch_norm", "training", options.training) then
    local y = scale_and_shift("batch_norm", x, core.widen(x) - running_mean, running_var, gamma, beta, options.epsilon)
    return y, running_mean, running_var
  end
  local momentum = check.fraction("batch_norm", "momentum", options.momentum)
  local count, axes = x:size() // channels, {}
  if count < 2 then
    core.fail("batch_norm: training needs at least 2 values for each channel, but x is %s", check.describe(x))
  end
  for axis = 1, #x:shape() - 1 do
    axes[axis] = axis - 1
  end
  local centered, variance, mean = statistics(x, { axis = axes, keepdims = true })
  local function blend(running, statistic, share)
    local blended = (1 - momentum) * running + share * sb.reshape(sb.stop_gradient(statistic), { channels })
    return core.as_dtype(blended, running:dtype())
  end
  return scale_and_shift("batch_norm", x, centered, variance, gamma, beta, options.epsilon),
    blend(running_mean, mean, momentum), blend(running_var, variance, momentum * count / (count - 1))
end)

sb.nn.lstm = core.export(function(x, w, u, b, options)
  options = core.options("lstm", options, { h0 = core.none, c0 = core.none, reverse = false })
  local batch, steps, features = check.shape("lstm", "x", x, { "batch", "time", "features" })
  check.that(steps > 0, "lstm", "x", "at least one step long", x)
  local units = check.shape("lstm", "u", u, { "units", "4 * units" })
  check.shape("lstm", "u", u, { units, 4 * units })
  check.shape("lstm", "w", w, { features, 4 * units })
  local function initial(name)
    return options[name] and check.shape("lstm", name, options[name], { batch, units }) and options[name]
  end
  local h, c = initial("h0"), initial("c0")
  local reverse = check.boolean("lstm", "reverse", options.reverse)
  local driven = sb.reshape(affine("lstm", x, w, b), { batch, steps * 4 * units })
  local recurrent = weights_for(x, u)
  local outputs = {}
  for n = 1, steps do
    local t = reverse and steps - n or n - 1
    local z = part(driven, 1, t * 4 * units, 4 * units)
    z = h and z + sb.matmul(h, recurrent) or z
    local gates = sb.sigmoid(z)
    local written = part(gates, 1, 0, units) * sb.tanh(part(z, 1, 2 * units, units))
    c = c and part(gates, 1, units, units) * c + written or written
    h = part(gates, 1, 3 * units, units) * sb.tanh(c)
    outputs[t + 1] = h
  end
  return sb.reshape(join(outputs, 1), { batch, steps, units }), h, c
end)

-- The score of a masked position. It is finite, so that a fully masked query gives a plain average and not NaN.
local HIDDEN_SCORE = -1e30

local function causal_mask(shape)
  local queries, keys = {}, {}
  for axis = 1, #shape do
    queries[axis], keys[axis] = 1, 1
  end
  queries[#shape - 1], keys[#shape] = shape[#shape - 1], shape[#shape]
  return sb.less_equal(sb.reshape(sb.arange(shape[#shape]), keys), sb.reshape(sb.arange(shape[#shape - 1]), queries))
end

sb.nn.attention = core.export(function(q, k, v, options)
  options = core.options("attention", options, { causal = false, mask = core.none, scale = core.none })
  local pattern = check.tensor("attention", "q", q)
  local rank = #pattern
  check.that(rank >= 2, "attention", "q", "of rank 2 or more", q)
  local scale = check.positive("attention", "scale", options.scale or 1 / math.sqrt(pattern[rank]))
  pattern[rank - 1] = "keys"
  pattern[rank - 1] = select(-2, check.shape("attention", "k", k, pattern))
  pattern[rank] = "width"
  check.shape("attention", "v", v, pattern)
  local scores = core.widen(sb.matmul(q, k, { transpose_b = true })) * scale
  if check.boolean("attention", "causal", options.causal) then
    scores = sb.where(causal_mask(scores:shape()), scores, HIDDEN_SCORE)
  end
  if options.mask then
    local shape, fits = scores:shape(), #check.tensor("attention", "mask", options.mask) == rank
    for axis, size in ipairs(options.mask:shape()) do
      fits = fits and (size == 1 or size == shape[axis])
    end
    check.that(fits, "attention", "mask", "of shape " .. check.shape_text(shape) .. ", where any size may be 1",
      options.mask)
    scores = sb.where(core.as_dtype(options.mask, "bool"), scores, HIDDEN_SCORE)
  end
  return sb.matmul(narrow_like(sb.nn.softmax(scores), v), v)
end)
