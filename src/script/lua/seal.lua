-- Runs last, and protects the library from the script.
local sb, core = ...

-- The full paths of each name, to suggest when a script looks for it in the wrong namespace.
local homes = {}

-- A name that `sb` lacks is an error with a suggestion, and not a nil that fails some lines later.
local function seal(namespace, path)
  for name, member in pairs(namespace) do
    homes[name] = core.append(homes[name] or {}, { path .. "." .. name })
    if type(member) == "table" then
      seal(member, path .. "." .. name)
    end
  end
  setmetatable(namespace, {
    __index = function(_, name)
      local elsewhere = homes[name] and "; did you mean " .. table.concat(homes[name], " or ") .. "?"
      core.fail("%s has no '%s'%s", path, tostring(name), elsewhere or core.suggestion(name, namespace))
    end,
  })
end

seal(sb, "sb")

-- The script gets copies of the globals, so that nothing it assigns changes what the library's checks call.
local function copy(original)
  local copied = {}
  for name, value in pairs(original) do
    copied[name] = value
  end
  return copied
end

local globals = copy(_G)
for _, name in ipairs { "coroutine", "math", "string", "table", "utf8" } do
  globals[name] = copy(_G[name])
end
globals._G = globals
setmetatable(string, { __index = globals.string }) -- a method that the script adds to `string` still works
getmetatable("").__metatable = "string"
core.script_globals = globals
core.replace_globals(globals)
