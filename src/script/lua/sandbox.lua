-- Takes from Lua's standard library whatever reaches the system or differs from one process to the next.
-- luacheck: globals collectgarbage coroutine dofile load loadfile next pairs pcall print require setmetatable
-- luacheck: globals string table tostring warn xpcall
local _, core = ...

local unordered_next, unstable_sort, address_tostring, plain_format = next, table.sort, tostring, string.format
local plain_pcall, plain_xpcall, plain_setmetatable, plain_pairs = pcall, xpcall, setmetatable, pairs
local plain_resume = coroutine.resume

dofile, load, loadfile, warn, string.dump = nil, nil, nil, nil, nil

-- How much memory is in use depends on the mode.
function collectgarbage()
  return 0
end

local TYPE_ORDER = { number = 1, string = 2, boolean = 3 }

local function key_before(a, b)
  local kind, other = TYPE_ORDER[type(a)] or 4, TYPE_ORDER[type(b)] or 4
  if kind ~= other then
    return kind < other
  elseif kind == 4 then
    return core.serial(a) < core.serial(b)
  elseif kind == 3 then
    return b and not a
  end
  return a < b
end

-- Numbers, strings, booleans, then objects in the order of their creation.
function core.sorted_keys(t)
  local keys, ordered = {}, true
  for key in unordered_next, t do
    ordered = ordered and (#keys == 0 or key_before(keys[#keys], key))
    keys[#keys + 1] = key
  end
  if not ordered then
    unstable_sort(keys, key_before)
  end
  return keys
end

local function check_table(what, t)
  if type(t) ~= "table" then
    core.fail("%s: expected a table, got %s", what, core.check.describe(t))
  end
end

local function first_present(t, keys, position)
  for at = position, #keys do
    local value = rawget(t, keys[at])
    if value ~= nil then
      return at, keys[at], value
    end
  end
  return #keys
end

pairs = core.export(function(t)
  local iterator, state, control = plain_pairs(t or false)
  if iterator ~= unordered_next then
    return iterator, state, control
  end
  check_table("pairs", t)
  local keys, at = core.sorted_keys(t), 0
  return function()
    local key, value
    at, key, value = first_present(t, keys, at + 1)
    return key, value
  end, t, nil
end)

-- The traversal under way in each table, so that walking one with `next` sorts it once.
local traversals = plain_setmetatable({}, { __mode = "k" })

next = core.export(function(t, previous)
  check_table("next", t)
  local walk = traversals[t]
  if previous == nil or not walk or not rawequal(walk.keys[walk.at], previous) then
    walk = { keys = core.sorted_keys(t), at = 0 }
    while previous ~= nil and walk.at < #walk.keys and not key_before(previous, walk.keys[walk.at + 1]) do
      walk.at = walk.at + 1
    end
    traversals[t] = walk
  end
  local key, value
  walk.at, key, value = first_present(t, walk.keys, walk.at + 1)
  return key, value
end)

local function less(a, b)
  return a < b
end

-- A merge sort: Lua's own picks pivots by the clock, which reorders equal items.
table.sort = core.export(function(list, before)
  check_table("sort", list)
  before = before or less
  local count, width = #list, 1
  local from, to = table.move(list, 1, count, 1, {}), {}
  while width < count do
    for low = 1, count, 2 * width do
      local middle, high = math.min(low + width, count + 1), math.min(low + 2 * width, count + 1)
      local left, right = low, middle
      for at = low, high - 1 do
        if left < middle and (right == high or not before(from[right], from[left])) then
          to[at], left = from[left], left + 1
        else
          to[at], right = from[right], right + 1
        end
      end
    end
    from, to, width = to, from, 2 * width
  end
  table.move(from, 1, count, 1, list)
end)

local labels, label_count = plain_setmetatable({}, { __mode = "k" }), 0
local OBJECTS = { table = true, ["function"] = true, thread = true }

function tostring(value)
  local text = address_tostring(value)
  if not OBJECTS[type(value)] or not text:find(plain_format("%p", value), 1, true) then
    return text
  end
  if not labels[value] then
    label_count = label_count + 1
    labels[value] = type(value) .. ": #" .. label_count
  end
  return labels[value]
end

string.format = core.export(function(pattern, ...)
  if type(pattern) == "string" and pattern:gsub("%%%%", ""):find("%%[-%d]*p") then
    core.fail("format: %%p would show an address, which differs from run to run")
  end
  local arguments = table.pack(...)
  for i = 1, arguments.n do
    if OBJECTS[type(arguments[i])] then
      arguments[i] = tostring(arguments[i])
    end
  end
  local done, text = plain_pcall(plain_format, pattern, table.unpack(arguments, 1, arguments.n))
  return done and text or core.raise(text)
end)

function print(...)
  local parts = table.pack(...)
  for i = 1, parts.n do
    parts[i] = tostring(parts[i])
  end
  core.write(table.concat(parts, "\t") .. "\n")
end

setmetatable = core.export(function(t, metatable)
  check_table("setmetatable", t)
  if type(metatable) == "table" and (rawget(metatable, "__gc") or rawget(metatable, "__mode")) then
    core.fail("setmetatable: __gc and __mode would make the script depend on when garbage is collected")
  end
  return plain_setmetatable(t, metatable)
end)

function pcall(...)
  return core.unless_halted(plain_pcall(...))
end

function xpcall(...)
  return core.unless_halted(plain_xpcall(...))
end

function coroutine.resume(...)
  return core.unless_halted(plain_resume(...))
end

local modules, LOADING = {}, {}

require = core.export(function(name)
  if type(name) ~= "string" or not name:find("^[^/\\]+$") then
    core.fail("require: expected the name of a file beside the scenario, such as \"model\" or \"lib.model\"")
  elseif modules[name] == LOADING then
    core.fail("require: '%s' requires itself", name)
  elseif modules[name] == nil then
    local chunk = core.load_module(name:gsub("%.", "/") .. ".lua")
    modules[name] = LOADING
    local module = chunk(name)
    modules[name] = module == nil or module
  end
  return modules[name]
end)
