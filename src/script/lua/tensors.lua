-- Making tensors and variables, and their methods and operators.
local sb, core = ...
local check, ops = core.check, core.ops

local DTYPE_OPTION = { dtype = core.none }

local function dtype_option(what, options)
  return core.options(what, options, DTYPE_OPTION).dtype
end

sb.tensor = core.export(function(nested, options)
  local dtype = dtype_option("tensor", options)
  if check.is_tensor(nested) then
    return dtype and sb.cast(nested, dtype) or core.value(nested)
  end
  return core.tensor(nested, dtype)
end)

-- Returns a tensor unchanged, a variable's value, or a new tensor made from numbers.
function core.as_tensor(what, value, dtype)
  local kind = core.kind(value)
  if kind == "tensor" then
    return value
  elseif kind == "variable" then
    return core.value(value)
  end
  check.that(kind == "number" or kind == "boolean" or kind == "table", what, "the value", "a tensor or numbers", value)
  return core.tensor(value, dtype)
end

sb.full = core.export(function(shape, value, options)
  check.that(type(value) == "number", "full", "the value", "a number", value)
  return core.full("full", shape, value, dtype_option("full", options) or "float32")
end)

for name, value in pairs { zeros = 0, ones = 1 } do
  sb[name] = core.export(function(shape, options)
    return core.full(name, shape, value, dtype_option(name, options) or "float32")
  end)
  local like = name .. "_like"
  sb[like] = core.export(function(x, options)
    return core.full(like, check.tensor(like, "the argument", x), value, dtype_option(like, options) or x:dtype())
  end)
end

sb.arange = core.export(function(...)
  local bounds = { ... }
  local options = type(bounds[#bounds]) == "table" and table.remove(bounds) or nil
  local start, stop, step = 0, bounds[1], bounds[3] or 1
  if #bounds > 1 then
    start, stop = bounds[1], bounds[2]
  end
  check.that(type(start) == "number" and type(stop) == "number", "arange", "each bound", "a number", stop)
  check.that(type(step) == "number" and step ~= 0, "arange", "the step", "a number other than 0", step)
  local count = check.integer("arange", "the length", math.max(0, math.ceil((stop - start) / step)), 0)
  local default = math.type(start + stop + step) == "integer" and "int32" or "float32"
  return core.arange(start, count, step, dtype_option("arange", options) or default)
end)

sb.variable = core.export(function(name, initial)
  check.that(type(name) == "string" and name ~= "", "variable", "the name", "a string", name)
  return core.variable(name, type(initial) == "function" and initial or core.as_tensor("variable", initial))
end)

local MOST_SHOWN = 64

local function nested_text(value)
  if type(value) ~= "table" then
    return math.type(value) == "float" and string.format("%.9g", value) or tostring(value)
  end
  for i, item in ipairs(value) do
    value[i] = nested_text(item)
  end
  return "{" .. table.concat(value, ", ") .. "}"
end

local function tensor_text(x)
  local shown = x:size() <= MOST_SHOWN and core.has_value(x)
  return check.describe(x) .. (shown and " " .. nested_text(x:tolist()) or "")
end

local function refuse_comparison()
  core.fail("Lua's < and > cannot compare tensors; in an if, compare numbers: a:item() < b:item(). "
    .. "In a graph, write sb.cond(sb.less(a, b), then_fn, else_fn)")
end

local function add_behaviour(metatable, methods)
  methods.shape, methods.dtype, methods.size = core.shape, core.dtype, core.size
  methods.item, methods.tolist = core.item, core.tolist
  metatable.__add, metatable.__sub, metatable.__mul, metatable.__div = ops.add, ops.subtract, ops.multiply, ops.divide
  metatable.__idiv, metatable.__mod, metatable.__pow = ops.floor_divide, ops.mod, ops.pow
  metatable.__unm = core.export(function(x)
    return ops.negative(x)
  end)
  metatable.__lt, metatable.__le, metatable.__tostring = refuse_comparison, refuse_comparison, tensor_text
  local kind = metatable.__name
  metatable.__index = setmetatable(methods, {
    __index = function(_, name)
      if type(name) ~= "string" then
        core.fail("a %s cannot be indexed; use sb.gather, sb.slice or :tolist()", kind)
      end
      core.fail("a %s has no method '%s'%s", kind, name,
        rawget(sb, name) and "; write sb." .. name .. "(x, ...)" or core.suggestion(name, methods))
    end,
  })
end

add_behaviour(core.tensor_metatable, {})
add_behaviour(core.variable_metatable, {
  name = core.name,
  value = core.value,
  assign = core.export(function(variable, value)
    if core.kind(variable) ~= "variable" or value == nil then
      core.fail("assign takes one value: write variable:assign(value), with a colon")
    end
    core.assign(variable, core.as_tensor("assign", value, variable:dtype()))
  end),
})
