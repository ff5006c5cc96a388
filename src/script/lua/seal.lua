-- Runs last. A name that `sb` lacks is an error with a suggestion, and not a nil that fails some lines later.
local sb, core = ...

-- Each name's full path, for one that is looked for in the wrong namespace.
local homes = {}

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
