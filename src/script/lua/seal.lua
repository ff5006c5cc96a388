-- Runs last. A name that `sb` lacks is an error with a suggestion, and not a nil that fails some lines later.
local sb, core = ...

local function seal(namespace, path)
  for name, member in pairs(namespace) do
    if type(member) == "table" then
      seal(member, path .. "." .. name)
    end
  end
  setmetatable(namespace, {
    __index = function(_, name)
      core.fail("%s has no '%s'%s", path, tostring(name), core.suggestion(name, namespace))
    end,
  })
end

seal(sb, "sb")
