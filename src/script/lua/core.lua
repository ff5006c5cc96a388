-- What every file of the library builds on: errors, options, classes and names.
local _, core = ...

local format = string.format

function core.fail(message, ...)
  core.raise(format(message, ...))
end

core.kind = core.native_kind

local LONGEST_LIST = 16

-- The end of a message about an unknown name: the nearest key of `known`, or else all of them if they are few.
function core.suggestion(name, known)
  name = tostring(name):sub(1, 64):lower()
  local names, nearest, least = {}, nil, math.max(1, #name // 3) + 1
  for candidate in pairs(known) do
    candidate = tostring(candidate)
    names[#names + 1] = candidate
    local distance = core.edit_distance(name, candidate:lower())
    if distance < least then
      nearest, least = candidate, distance
    end
  end
  if nearest then
    return format("; did you mean '%s'?", nearest)
  end
  return #names > 0 and #names <= LONGEST_LIST and "; the choices are " .. table.concat(names, ", ") or ""
end

-- The default of an option that has none.
core.none = {}

local unordered_next = next

function core.options(what, given, defaults)
  if given ~= nil and core.kind(given) ~= "table" then
    core.fail("%s: the options must be a table such as {%s = ...}, not %s", what, next(defaults),
      core.check.describe(given))
  end
  local options = {}
  for name, default in unordered_next, defaults do
    if default ~= core.none then
      options[name] = default
    end
  end
  local all_known = true
  for name, value in unordered_next, given or core.none do
    options[name], all_known = value, all_known and defaults[name] ~= nil
  end
  if not all_known then
    for name in pairs(given) do
      if defaults[name] == nil then
        core.fail("%s: unknown option '%s'%s", what, tostring(name), core.suggestion(name, defaults))
      end
    end
  end
  return options
end

core.method_names = {}

-- A metatable whose methods are exported as they are assigned.
function core.class()
  local class = {}
  class.__index = class
  return setmetatable(class, {
    __newindex = function(_, name, value)
      core.method_names[name] = true
      rawset(class, name, type(value) == "function" and core.export(value) or value)
    end,
  })
end

local name_counts = {}

function core.unique_name(prefix)
  local count = name_counts[prefix] or 0
  name_counts[prefix] = count + 1
  return count == 0 and prefix or prefix .. "_" .. count
end
