-- Ops that move elements and change none.
local sb, core = ...
local check, apply = core.check, core.apply

local function shape_of(what, x)
  return check.tensor(what, "the first argument", x)
end

-- The position of an axis in a Lua list of `rank` sizes.
local function position_of(what, axis, rank)
  local integer = type(axis) == "number" and math.tointeger(axis)
  check.that(integer, what, "the axis", "an integer", axis)
  if integer < -rank or integer >= rank then
    core.fail("%s: axis %d is out of range for rank %d", what, integer, rank)
  end
  return integer % rank + 1
end

for _, name in ipairs { "reshape", "broadcast_to" } do
  sb[name] = core.export(function(x, shape)
    return apply(name, { shape = check.that(shape, name, "the shape", "a list of integers", shape) }, x)
  end)
end

sb.transpose = core.export(function(x, axes)
  if axes == nil then
    axes = {}
    for axis = #shape_of("transpose", x) - 1, 0, -1 do
      axes[#axes + 1] = axis
    end
  end
  return apply("transpose", { axes = axes }, x)
end)

sb.expand_dims = core.export(function(x, axis)
  local shape = shape_of("expand_dims", x)
  table.insert(shape, position_of("expand_dims", axis, #shape + 1), 1)
  return sb.reshape(x, shape)
end)

sb.squeeze = core.export(function(x, axis)
  local shape, kept = shape_of("squeeze", x), {}
  local only = axis and position_of("squeeze", axis, #shape)
  if only and shape[only] ~= 1 then
    core.fail("squeeze: axis %d of %s has size %d, not 1", axis, check.shape_text(shape), shape[only])
  end
  for at, size in ipairs(shape) do
    if size ~= 1 or (only and at ~= only) then
      kept[#kept + 1] = size
    end
  end
  return sb.reshape(x, kept)
end)

local AXIS = { axis = 0 }

sb.concatenate = core.export(function(tensors, options)
  check.list("concatenate", "the first argument", tensors, "tensors")
  return apply("concatenate", { axes = { core.options("concatenate", options, AXIS).axis } }, table.unpack(tensors))
end)

sb.stack = core.export(function(tensors, options)
  local axis, expanded = core.options("stack", options, AXIS).axis, {}
  for i, x in ipairs(check.list("stack", "the first argument", tensors, "tensors")) do
    expanded[i] = sb.expand_dims(core.as_tensor("stack", x), axis)
  end
  return sb.concatenate(expanded, { axis = axis })
end)

-- The attributes of a slice or a pad that keeps every element where it is.
local function whole(shape)
  local window = { begin = {}, step = {}, shape = shape }
  for at = 1, #shape do
    window.begin[at], window.step[at] = 0, 1
  end
  return window
end

local function slice_bound(name, given, default, size, step)
  if given == nil then
    return default
  end
  check.that(math.tointeger(given), "slice", name, "an integer", given)
  local bound = math.tointeger(given < 0 and given + size or given)
  return step > 0 and math.max(0, math.min(size, bound)) or math.max(-1, math.min(size - 1, bound))
end

local SLICE = { axis = 0, start = core.none, stop = core.none, step = 1 }

sb.slice = core.export(function(x, options)
  options = core.options("slice", options, SLICE)
  local window = whole(shape_of("slice", x))
  local at, step = position_of("slice", options.axis, #window.shape), math.tointeger(options.step)
  check.that(step and step ~= 0, "slice", "step", "an integer other than 0", options.step)
  local size = window.shape[at]
  local start = slice_bound("start", options.start, step > 0 and 0 or size - 1, size, step)
  local stop = slice_bound("stop", options.stop, step > 0 and size or -1, size, step)
  local length = math.max(0, -((start - stop) // step))
  window.begin[at], window.step[at], window.shape[at] = length > 0 and start or 0, step, length
  return apply("slice", window, x)
end)

sb.flip = core.export(function(x, axis)
  return sb.slice(x, { axis = position_of("flip", axis, #shape_of("flip", x)) - 1, step = -1 })
end)

sb.pad = core.export(function(x, widths)
  local window = whole(shape_of("pad", x))
  local expected = "one {before, after} for each of the " .. #window.shape .. " axes"
  check.that(type(widths) == "table" and #widths == #window.shape, "pad", "the widths", expected, widths)
  for at, width in ipairs(widths) do
    check.that(type(width) == "table", "pad", "the widths", expected, width)
    window.begin[at] = check.integer("pad", "a width", width[1], 0)
    window.shape[at] = window.begin[at] + window.shape[at] + check.integer("pad", "a width", width[2], 0)
  end
  return apply("pad", window, x)
end)
