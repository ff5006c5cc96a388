-- Keys, draws and the seeded math.random.
-- luacheck: globals math
local sb, core = ...
local check = core.check

local function any_integer(what, name, value)
  return math.tointeger(check.that(type(value) == "number" and math.tointeger(value), what, name, "an integer", value))
end

local Key = core.class()
Key.__name = "key"

function core.key_from_bits(bits)
  return setmetatable({ _bits = bits }, Key)
end

function core.kind(value)
  return getmetatable(value) == Key and "key" or core.native_kind(value)
end

sb.key = core.export(function(seed)
  return core.key_from_bits(core.make_key(any_integer("key", "the seed", seed)))
end)

local function derive(key, data, how)
  if core.kind(key) ~= "key" then
    core.fail("%s is a method: write key:%s(n), with a colon", how, how)
  end
  data = check.is_tensor(data) and data or core.tensor(any_integer(how, "the argument", data), "int64")
  return core.key_from_bits(core.derive_key(key._bits, data, how))
end

function Key:fold(data)
  return derive(self, data, "fold")
end

local MOST_SPLITS = 100000

function Key:split(count)
  local keys = {}
  count = check.integer("split", "the count", count or 2, 1)
  check.that(count <= MOST_SPLITS, "split", "the count", "at most " .. MOST_SPLITS, count)
  for index = 1, count do
    keys[index] = derive(self, index - 1, "split")
  end
  return table.unpack(keys)
end

-- The options of every draw, and those of `extra`.
local function draw_defaults(extra)
  extra.stream, extra.key, extra.seed, extra.stateless_seed = "default", core.none, core.none, core.none
  return extra
end

local function draw_options(what, given, defaults)
  local options = core.options(what, given, defaults)
  check.that(type(options.stream) == "string", what, "stream", "a string", options.stream)
  options.seed = options.seed and any_integer(what, "seed", options.seed)
  if options.key ~= nil then
    options.key = check.that(core.kind(options.key) == "key", what, "key", "a key from sb.key", options.key)._bits
    if given.stream or given.seed or given.stateless_seed then
      core.fail("%s: a key alone decides the draw; leave out stream and seed, or fold them into the key", what)
    end
  end
  return options
end

sb.random = {}

local FLOATS = { "float32", "float64", "float16", "bfloat16" }
local NARROW_BITS = { float16 = 11, bfloat16 = 8 }

local function wide_draw(what, shape, options)
  check.one_of(what, "dtype", options.dtype, FLOATS)
  return core.draw(what, shape, NARROW_BITS[options.dtype] and "float32" or options.dtype, options)
end

local UNIFORM = draw_defaults { dtype = "float32", low = 0, high = 1 }

sb.random.uniform = core.export(function(shape, options)
  options = draw_options("uniform", options, UNIFORM)
  local unit = wide_draw("uniform", shape, options)
  if NARROW_BITS[options.dtype] then
    -- Rounding to the narrow type could give 1, so the draw is first truncated to that type's precision.
    local grid = 1 << NARROW_BITS[options.dtype]
    unit = sb.cast(sb.floor(unit * grid) / grid, options.dtype)
  end
  if options.low == 0 and options.high == 1 then
    return unit
  end
  local low = core.as_tensor("uniform", options.low, options.dtype)
  return unit * (core.as_tensor("uniform", options.high, options.dtype) - low) + low
end)

local NORMAL = draw_defaults { dtype = "float32", mean = 0, stddev = 1 }

for _, name in ipairs { "normal", "truncated_normal" } do
  sb.random[name] = core.export(function(shape, options)
    options = draw_options(name, options, NORMAL)
    local values = wide_draw(name, shape, options)
    values = options.stddev == 1 and values or values * options.stddev
    return core.as_dtype(options.mean == 0 and values or values + options.mean, options.dtype)
  end)
end

local INTEGERS = draw_defaults { dtype = "int32" }
local INTEGER_TYPES = { "int32", "int64" }

sb.random.integers = core.export(function(low, high, shape, options)
  options = draw_options("integers", options, INTEGERS)
  low, high = any_integer("integers", "low", low), any_integer("integers", "high", high)
  check.that(low < high, "integers", "high", "above low, which is " .. low, high)
  check.one_of("integers", "dtype", options.dtype, INTEGER_TYPES)
  if options.dtype == "int32" and (low < -2 ^ 31 or high > 2 ^ 31) then
    core.fail("integers: [%d, %d) does not fit int32; pass dtype = \"int64\"", low, high)
  end
  return core.draw("integers", shape, options.dtype, options, low, high)
end)

sb.random.permutation = core.export(function(count, options)
  options = draw_options("permutation", options, INTEGERS)
  check.one_of("permutation", "dtype", options.dtype, INTEGER_TYPES)
  return core.draw("permutation", { check.integer("permutation", "the length", count, 0) }, options.dtype, options)
end)

local DROPOUT = draw_defaults {}

sb.random.dropout = core.export(function(x, rate, options)
  options = draw_options("dropout", options, DROPOUT)
  local shape = check.tensor("dropout", "the first argument", x)
  check.that(type(rate) == "number" and rate >= 0 and rate < 1, "dropout", "the rate", "at least 0 and below 1", rate)
  -- At rate 0 the draw is empty, but still counts as a draw from its stream, as it does in TensorFlow.
  local unit = core.draw("dropout", rate > 0 and shape or { 0 }, core.wide_dtype(x), options)
  return rate > 0 and sb.where(sb.greater_equal(unit, rate), x * (1 / (1 - rate)), 0) or core.value(x)
end)

sb.random.set_seed = core.export(function(seed)
  core.set_seed(any_integer("set_seed", "the seed", seed))
end)

math.random = core.export(function(low, high)
  if low == nil then
    return core.host_draw()
  elseif high == nil and low == 0 then
    low, high = math.mininteger, math.maxinteger
  elseif high == nil then
    low, high = 1, low
  end
  low, high = any_integer("math.random", "a bound", low), any_integer("math.random", "a bound", high)
  check.that(low <= high, "math.random", "the upper bound", "at least " .. low, high)
  return core.host_draw(low, high)
end)

math.randomseed = core.export(function(seed)
  core.set_host_seed(any_integer("math.randomseed", "the seed", seed))
end)
