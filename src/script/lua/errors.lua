-- Adds hints to the error messages of Lua and of the ops.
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

local function exhaustion_hint(message)
  local exhausted = core.exhausted_loader
  local lacks_a_value = message:find("%f[%w]nil%f[%W]") or message:find("operands?, got %d+$")
  if not (exhausted and exhausted.step == core.step() and lacks_a_value) then
    return nil
  end
  return string.format("; a loader is exhausted: next() gave nothing, since its epoch of %d element%s has ended. "
    .. "Put :repeated() before :loader() to go on into the next epoch",
    exhausted.size, exhausted.size == 1 and "" or "s")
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
  return message .. (exhaustion_hint(message) or "")
end
