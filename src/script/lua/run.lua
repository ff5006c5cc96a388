-- The run as a whole: its header, its steps and metrics, its checkpoints and its own kernels.
local sb, core = ...
local check = core.check

local function parse_param(name, text, default)
  local value, expected = text, "text"
  if type(default) == "number" then
    value, expected = tonumber(text), "a number"
    value = value and math.type(default) == "integer" and math.tointeger(value) or value
  elseif type(default) == "boolean" then
    value, expected = ({ ["true"] = true, ["false"] = false })[text], "true or false"
  elseif type(default) ~= "string" then
    core.fail("--param %s: its default is a %s; only numbers, booleans and strings can be given", name, type(default))
  end
  check.that(value ~= nil, "--param " .. name, "the value", expected, text)
  return value
end

local function resolve_params(declared)
  local params = {}
  for name, default in pairs(check.that(type(declared) == "table", "scenario", "params", "a table", declared)) do
    params[name] = default
  end
  for name, text in pairs(core.given_params) do
    if declared[name] == nil then
      core.fail("unknown parameter '%s'%s", name, core.suggestion(name, declared))
    end
    params[name] = parse_param(name, text, declared[name])
  end
  return setmetatable(params, {
    __index = function(_, name)
      core.fail("the header declares no parameter '%s'%s", tostring(name), core.suggestion(name, params))
    end,
  })
end

local function check_op(what, name)
  if not core.ops[name] then
    core.fail("%s: unknown op '%s'%s", what, tostring(name), core.suggestion(name, core.ops))
  end
  return name
end

local function parse_withheld(withhold)
  local withheld = {}
  local entries = core.options("withhold", withhold, { opencl = {} }).opencl
  for i, entry in ipairs(check.that(type(entries) == "table", "withhold", "opencl", "a list", entries)) do
    check.that(type(entry) == "string" and entry:find("[^:]"), "withhold", "an entry", "op, op:dtype or :dtype", entry)
    local op, dtype = entry:match("^([^:]*):?(.*)$")
    withheld[i] = { op = op ~= "" and check_op("withhold", op) or nil, dtype = dtype ~= "" and dtype or nil }
  end
  return withheld
end

sb.scenario = core.export(function(options)
  local header = core.options("scenario", options,
    { seed = 0, seeding = "stateless", numerics = "native", placement = "strict", params = {}, withhold = core.none })
  check.one_of("scenario", "seeding", header.seeding, { "stateless", "tensorflow" })
  check.one_of("scenario", "numerics", header.numerics, { "native", "reproducible" })
  check.one_of("scenario", "placement", header.placement, { "strict", "soft" })
  local unseeded = header.seed == false and header.seeding == "tensorflow"
  local seeded = type(header.seed) == "number" and math.tointeger(header.seed)
  check.that(seeded or unseeded, "scenario", "seed", "an integer", header.seed)
  header.withheld = parse_withheld(header.withhold)
  local params = resolve_params(header.params)
  core.start(header)
  return params
end)

sb.steps = core.export(function(count)
  local remaining = check.integer("steps", "the count", count, 0)
  return core.export(function()
    local step
    step, remaining = core.advance(remaining)
    return step
  end)
end)

sb.step = core.step

sb.metric = core.export(function(name, value)
  check.that(type(name) == "string", "metric", "the name", "a string", name)
  -- Lua numbers are stored in 64 bits, so that they keep all their digits.
  local dtype = math.type(value) == "integer" and "int64" or type(value) ~= "boolean" and "float64" or nil
  core.metric(name, core.as_tensor("metric", value, dtype))
end)

local Checkpoint = core.class()

local function collect_variables(member, found)
  local kind = core.kind(member)
  if kind == "variable" then
    found[#found + 1] = member
    return found
  end
  check.that(kind == "table", "checkpoint", "each member", "a variable, a list of them or an object with state", member)
  for _, part in pairs(type(member.variables) == "function" and member:variables() or member) do
    collect_variables(part, found)
  end
  return found
end

-- The name becomes a file name, so it is checked at each use: a script can change an object's fields.
local function check_checkpoint_name(name)
  return check.that(type(name) == "string" and #name <= 200 and name:find("^[%w_][%w_.-]*$"), "checkpoint", "the name",
    "at most 200 letters, digits, '_', '.' and '-'", name)
end

sb.checkpoint = core.export(function(name, members)
  check_checkpoint_name(name)
  check.that(core.kind(members) == "table", "checkpoint", "the second argument", "a list", members)
  return setmetatable({ _name = name, _members = members }, Checkpoint)
end)

local function check_checkpoint_call(what, checkpoint)
  if getmetatable(checkpoint) ~= Checkpoint then
    core.fail("%s is a method: write checkpoint:%s(), with a colon", what, what)
  elseif core.tracing() then
    core.fail("%s: a checkpoint cannot be used inside a graph", what)
  end
end

function Checkpoint:save()
  check_checkpoint_call("save", self)
  core.save_checkpoint(check_checkpoint_name(self._name), collect_variables(self._members, {}))
end

function Checkpoint:restore()
  check_checkpoint_call("restore", self)
  local step = core.restore_checkpoint(check_checkpoint_name(self._name))
  return step ~= nil, step
end

sb.kernel = core.export(function(options)
  options = core.options("kernel", options,
    { op = core.none, dtype = "float32", source = core.none, file = core.none, entry = "", local_size = 0 })
  check_op("kernel", check.that(type(options.op) == "string", "kernel", "op", "the name of an op", options.op))
  check.integer("kernel", "local_size", options.local_size, 0)
  if (options.source == nil) == (options.file == nil) then
    core.fail("kernel: give either source or file")
  elseif sb.step() >= 0 or core.tracing() then
    core.fail("kernel: replace kernels in the set-up, before the first step and outside any graph")
  end
  core.install_kernel(options)
end)
