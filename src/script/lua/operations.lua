-- Arithmetic, reductions, products and indexing. An op without attributes comes straight from the op table.
local sb, core = ...
local check, ops, apply = core.check, core.ops, core.apply

for name, op in pairs(ops) do
  sb[name] = op
end

sb.stop_gradient = core.stop_gradient

sb.cast = core.export(function(x, dtype)
  check.that(type(dtype) == "string", "cast", "the dtype", "a name such as \"float32\"", dtype)
  return check.is_tensor(x) and apply("cast", { dtype = dtype }, x) or core.as_tensor("cast", x, dtype)
end)

sb.square = core.export(function(x)
  return ops.multiply(x, x)
end)

sb.clip = core.export(function(x, low, high)
  x = low and ops.maximum(x, low) or x
  return high and ops.minimum(x, high) or x
end)

local REDUCTION = { axis = core.none, keepdims = false }

local function reduction_attributes(what, x, options)
  local rank = #check.tensor(what, "the first argument", x)
  options = core.options(what, options, REDUCTION)
  local axes = type(options.axis) == "table" and options.axis or { options.axis }
  if options.axis == nil then
    for axis = 1, rank do
      axes[axis] = axis - 1
    end
  end
  return { axes = axes, keepdims = check.boolean(what, "keepdims", options.keepdims) }
end

for _, name in ipairs { "max", "min", "all", "any" } do
  sb[name] = core.export(function(x, options)
    return apply(name, reduction_attributes(name, x, options), x)
  end)
end

sb.sum = core.export(function(x, options)
  local attributes = reduction_attributes("sum", x, options)
  return apply("sum", attributes, x:dtype() == "bool" and sb.cast(x, "int32") or x)
end)

sb.mean = core.export(function(x, options)
  local attributes = reduction_attributes("mean", x, options)
  local total = apply("sum", attributes, core.widen(x))
  local mean = total / (x:size() // math.max(total:size(), 1))
  return check.is_float(x) and core.as_dtype(mean, x:dtype()) or mean
end)

sb.argmax = core.export(function(x, options)
  local attributes = reduction_attributes("argmax", x, options)
  if options and options.axis then
    return apply("argmax", attributes, x)
  end
  return apply("argmax", { axes = { 0 } }, sb.reshape(x, { x:size() }))
end)

local PRODUCT = { transpose_a = false, transpose_b = false }

-- The matmul op needs equal leading axes, or none on one side. Any others are broadcast here first.
local function with_equal_leading_axes(a, b)
  local left, right = a:shape(), b:shape()
  if #left < 3 or #right < 3 then
    return a, b
  end
  local rank = math.max(#left, #right)
  local leading = {}
  for axis = 1, rank - 2 do
    local mine, other = left[axis - rank + #left] or 1, right[axis - rank + #right] or 1
    if mine ~= other and mine ~= 1 and other ~= 1 then
      return a, b -- the op reports the mismatch
    end
    leading[axis] = mine == 1 and other or mine
  end
  local function stretched(x, shape)
    local target = { table.unpack(leading) }
    target[rank - 1], target[rank] = shape[#shape - 1], shape[#shape]
    return table.concat(target, ",") == table.concat(shape, ",") and x or sb.broadcast_to(x, target)
  end
  return stretched(a, left), stretched(b, right)
end

-- As in NumPy, a vector is a row on the left and a column on the right, and that axis is dropped from the result.
sb.matmul = core.export(function(a, b, options)
  options = core.options("matmul", options, PRODUCT)
  local row = #check.tensor("matmul", "the first operand", a) == 1
  local column = #check.tensor("matmul", "the second operand", b) == 1
  options.transpose_a, options.transpose_b = options.transpose_a and not row, options.transpose_b and not column
  a, b = with_equal_leading_axes(row and sb.expand_dims(a, 0) or a, column and sb.expand_dims(b, 1) or b)
  local product = apply("matmul", options, a, b)
  product = row and sb.squeeze(product, -2) or product
  return column and sb.squeeze(product, -1) or product
end)

local FIRST_AXIS = { axis = 0 }

-- Only axis 0 is supported. Lua drops extra arguments, so without this check another axis would be silently ignored.
local function row_indices(what, indices, options)
  local axis = core.options(what, options, FIRST_AXIS).axis
  check.that(axis == 0, what, "the axis", "0 (transpose to reach another)", axis)
  return core.as_tensor(what, indices, "int32")
end

sb.gather = core.export(function(x, indices, options)
  return ops.gather(x, row_indices("gather", indices, options))
end)

sb.scatter_add = core.export(function(x, indices, updates, options)
  local shape = check.tensor("scatter_add", "the first argument", x)
  indices = row_indices("scatter_add", indices, options)
  updates = core.as_tensor("scatter_add", updates, x:dtype())
  if #updates:shape() == 0 then
    table.remove(shape, 1)
    updates = sb.broadcast_to(updates, core.append(indices:shape(), shape))
  end
  return ops.scatter_add(x, indices, updates)
end)
