-- Adds what the messages of Lua and of the ops leave unsaid.
local _, core = ...

local ABSENT = { os = true, io = true, debug = true, package = true, load = true, loadfile = true, dofile = true }

local HINTS = {
  ["stack overflow$"] = "; calls or brackets are nested beyond Lua's own limit, which --max-nesting cannot raise",
  ["a tensor has at most %d+ elements$"] = ", which --max-tensor-size cannot raise",
  ["resulting string too large$"] = "; that is Lua's own limit, which --max-script-memory cannot raise",
  ["near '<\\"] = "; that character, perhaps a no-break space or a curly quote, belongs only in a string or a comment",
}

local function names_in(...)
  local names = {}
  for _, namespace in ipairs { ... } do
    for name in next, namespace do
      names[name] = true
    end
  end
  return names
end

-- Lua does not say which object lacked the name, so all names of its kind are candidates.
local function spelling_hint(kind, name)
  if kind == "global" and ABSENT[name] then
    return "; a scenario has no '" .. name .. "', so that it runs alike everywhere"
  end
  local known = kind == "global" and names_in(core.script_globals)
    or kind == "method" and names_in(core.method_names, string)
    or kind == "field" and names_in(coroutine, math, string, table, utf8)
  return known and not known[name] and core.suggestion(name, known) or ""
end

function core.explain_error(message)
  message = message:gsub("^sb/[%w_]+%.lua:%d+: ", "") -- the library's lines mean nothing to a user
  local action, kind, name = message:match("attempt to (%a+) a nil value %((%a+) '([%w_]+)'%)$")
  if action == "call" or kind == "global" then
    return message .. spelling_hint(kind, name)
  end
  for pattern, hint in pairs(HINTS) do
    if message:find(pattern) then
      return message .. hint
    end
  end
  return message
end
