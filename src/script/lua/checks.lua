-- Argument checks and precision rules that layers, losses, optimizers and datasets share.
local sb, core = ...

local check = {}
core.check = check

local FLOATS = { float16 = true, bfloat16 = true, float32 = true, float64 = true }

function check.is_tensor(x)
  local kind = core.kind(x)
  return kind == "tensor" or kind == "variable"
end

function check.is_float(x)
  return FLOATS[x:dtype()] == true
end

function check.shape_text(shape)
  return "[" .. table.concat(shape, ", ") .. "]"
end

function check.describe(x)
  if check.is_tensor(x) then
    return x:dtype() .. check.shape_text(x:shape())
  elseif type(x) == "string" then
    return "'" .. x .. "'"
  elseif x == nil or type(x) == "number" or type(x) == "boolean" then
    return tostring(x)
  end
  return "a " .. core.kind(x)
end

-- Raises an argument error unless `holds`; otherwise returns the value.
function check.that(holds, what, name, expected, value)
  if not holds then
    core.fail("%s: %s must be %s, not %s", what, name, expected, check.describe(value))
  end
  return value
end

function check.integer(what, name, value, least)
  local integer = type(value) == "number" and math.tointeger(value)
  check.that(integer and integer >= least, what, name, "an integer of at least " .. least, value)
  return integer
end

function check.positive(what, name, value)
  return check.that(type(value) == "number" and value > 0, what, name, "a positive number", value)
end

function check.non_negative(what, name, value)
  return check.that(type(value) == "number" and value >= 0, what, name, "a number of at least 0", value)
end

function check.fraction(what, name, value)
  return check.that(type(value) == "number" and value >= 0 and value <= 1, what, name, "from 0 to 1", value)
end

function check.boolean(what, name, value)
  return check.that(type(value) == "boolean", what, name, "true or false", value)
end

function check.callable(what, name, value)
  local metatable = type(value) == "table" and getmetatable(value)
  local callable = type(value) == "function" or (metatable and (type(metatable) ~= "table" or metatable.__call))
  return check.that(callable, what, name, "a function", value)
end

function check.one_of(what, name, value, choices)
  for _, choice in ipairs(choices) do
    if value == choice then
      return value
    end
  end
  return check.that(false, what, name, "one of '" .. table.concat(choices, "', '") .. "'", value)
end

function check.list(what, name, value, items)
  check.that(core.kind(value) == "table", what, name, "a list of " .. items, value)
  if #value == 0 then
    core.fail("%s: %s must be a list of %s, but it %s", what, name, items,
      next(value) == nil and "is empty" or "has names for keys")
  end
  return value
end

-- Checks that the value is a tensor, and returns its shape.
function check.tensor(what, name, value)
  return check.that(check.is_tensor(value), what, name, "a tensor", value):shape()
end

-- `pattern` has a size or a label for each axis; a label matches any size. Returns the tensor's shape.
function check.shape(what, name, value, pattern)
  local shape = check.tensor(what, name, value)
  local fits = #shape == #pattern
  for axis, size in ipairs(pattern) do
    fits = fits and (type(size) == "string" or shape[axis] == size)
  end
  if not fits then
    core.fail("%s: %s must have shape %s, not %s", what, name, check.shape_text(pattern), check.shape_text(shape))
  end
  return table.unpack(shape)
end

-- The type in which to accumulate: 16-bit floats lose small updates, epsilons and long sums.
function core.wide_dtype(x)
  return x:dtype() == "float64" and "float64" or "float32"
end

function core.as_dtype(x, dtype)
  return x:dtype() == dtype and x or sb.cast(x, dtype)
end

function core.widen(x)
  return core.as_dtype(x, core.wide_dtype(x))
end

function core.append(list, more)
  return table.move(more, 1, #more, #list + 1, list)
end
