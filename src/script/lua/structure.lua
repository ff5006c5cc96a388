-- The engine sees flat lists of tensors; scripts pass keys, nested tables and constants as well.
--
-- A template is a structure with its tensors taken out. Two structures have the same signature only if one traced
-- graph serves both: the same nesting, dtypes and shapes, equal constants, and the very same objects.
local _, core = ...

local TENSOR, KEY = {}, {}

local function constant_signature(value, kind)
  if kind == "number" or kind == "string" then
    return string.format("%q", value)
  end
  return (kind == "nil" or kind == "boolean") and tostring(value) or "#" .. core.serial(value)
end

local function take_apart(value, flat, convert, open)
  value = convert and convert(value) or value
  local kind, parts = core.kind(value), flat.parts
  if kind == "tensor" then
    flat.tensors[#flat.tensors + 1] = value
    parts[#parts + 1] = value:dtype() .. "[" .. table.concat(value:shape(), ", ") .. "]"
    return TENSOR
  elseif kind == "key" then
    flat.tensors[#flat.tensors + 1], parts[#parts + 1] = value._bits, "key"
    return KEY
  elseif kind ~= "table" or getmetatable(value) or open[value] then
    parts[#parts + 1] = constant_signature(value, kind)
    return { constant = value }
  end
  local template = { keys = core.sorted_keys(value) }
  open[value], parts[#parts + 1] = true, "{"
  for i, key in ipairs(template.keys) do
    if key ~= i then
      parts[#parts + 1] = constant_signature(key, type(key)) .. " ="
    end
    template[i] = take_apart(value[key], flat, convert, open)
  end
  open[value], parts[#parts + 1] = nil, "}"
  return template
end

-- Returns the tensors, the template and the signature. `convert`, if given, may replace each value first.
function core.flatten(convert, ...)
  local values, flat, open = table.pack(...), { tensors = {}, parts = {} }, {}
  local template = { count = values.n }
  for i = 1, values.n do
    template[i] = take_apart(values[i], flat, convert, open)
  end
  return flat.tensors, template, table.concat(flat.parts, " ")
end

local function put_together(template, tensors, cursor)
  if template == TENSOR or template == KEY then
    cursor.at = cursor.at + 1
    return template == KEY and core.key_from_bits(tensors[cursor.at]) or tensors[cursor.at]
  elseif not template.keys then
    return template.constant
  end
  local value = {}
  for i, key in ipairs(template.keys) do
    value[key] = put_together(template[i], tensors, cursor)
  end
  return value
end

-- `skipped` tensors at the front of the list are not part of the structure.
function core.unflatten(template, tensors, skipped)
  local values, cursor = {}, { at = skipped or 0 }
  for i = 1, template.count do
    values[i] = put_together(template[i], tensors, cursor)
  end
  return table.unpack(values, 1, template.count)
end
