-- Graphs, gradients, conditionals, loops and scopes: the parts of `sb` that take a function.
local sb, core = ...
local check, flatten, unflatten = core.check, core.flatten, core.unflatten

sb.graph = core.export(function(fn)
  check.callable("graph", "the argument", fn)
  local traces = {}
  return core.export(function(...)
    local site = core.here("graph")
    if core.mode == "eager" then
      return core.call_eagerly(site, fn, ...)
    end
    local arguments, template, signature = flatten(nil, ...)
    signature = core.device_scope() .. ":" .. signature
    local known = traces[signature] or {}
    local results, trace = core.call_graph(site, known.trace, function(symbols)
      local tensors
      tensors, known.template = flatten(nil, core.graph_body(fn, unflatten(template, symbols)))
      return tensors
    end, arguments)
    known.trace, traces[signature] = trace, known
    return unflatten(known.template, results)
  end)
end)

sb.grad = core.export(function(targets, fn)
  check.list("grad", "the first argument", targets, "variables")
  for i = 1, #targets do
    check.that(check.is_tensor(targets[i]), "grad", "target " .. i, "a variable or a tensor", targets[i])
  end
  check.callable("grad", "the second argument", fn)
  local results
  local gradients = core.grad(targets, function()
    results = table.pack(fn())
    check.tensor("grad", "the function's first result, the loss,", results[1])
    return { results[1] }
  end)
  return gradients, table.unpack(results, 1, results.n)
end)

-- An arm's results and a loop's variables must be tensors, since a graph knows their values only when it runs.
local function carrier(integer_dtype)
  return function(value)
    local kind = core.kind(value)
    if kind == "number" or kind == "boolean" or kind == "variable" then
      return core.as_tensor("cond", value, math.type(value) == "integer" and integer_dtype or nil)
    end
  end
end

local arm_value, loop_value = carrier("float32"), carrier("int32")

local function nothing() end

local function shown(signature)
  return signature == "" and "nothing" or signature
end

sb.cond = core.export(function(predicate, then_fn, else_fn)
  check.callable("cond", "the second argument", then_fn)
  check.callable("cond", "the third argument", else_fn or nothing)
  local template, first_signature
  local function arm(fn)
    return function()
      local tensors, signature
      tensors, template, signature = flatten(arm_value, fn())
      if first_signature and signature ~= first_signature then
        core.fail("cond: the arms must return the same types, but one gives %s and the other %s",
          shown(first_signature), shown(signature))
      end
      first_signature = signature
      return tensors
    end
  end
  if type(predicate) == "boolean" then
    local tensors = arm(predicate and then_fn or else_fn or nothing)()
    return unflatten(template, tensors)
  end
  local results = core.cond(predicate, arm(then_fn), arm(else_fn or nothing))
  return unflatten(template, results)
end)

local function next_state(what, expected, ...)
  local tensors, _, signature = flatten(loop_value, ...)
  if signature ~= expected then
    core.fail("%s: the body must return the types it was given: it got %s and gives %s", what, shown(expected),
      shown(signature))
  end
  return tensors
end

sb.loop = core.export(function(count, body, ...)
  count = check.integer("loop", "the count", count, 0)
  check.callable("loop", "the body", body)
  local state, template, signature = flatten(loop_value, ...)
  return unflatten(template, core.loop(count, function(tensors)
    return next_state("loop", signature, body(tensors[1], unflatten(template, tensors, 1)))
  end, state))
end)

sb.while_loop = core.export(function(condition, body, ...)
  check.callable("while_loop", "the condition", condition)
  check.callable("while_loop", "the body", body)
  local state, template, signature = flatten(loop_value, ...)
  return unflatten(template, core.while_loop(function(tensors)
    local predicate = condition(unflatten(template, tensors))
    check.tensor("while_loop", "the condition's result", predicate)
    return { predicate }
  end, function(tensors)
    return next_state("while_loop", signature, body(unflatten(template, tensors)))
  end, state))
end)

local DEVICES = { cpu = true, opencl = true, default = true }

sb.device = core.export(function(name, fn, ...)
  check.that(type(name) == "string", "device", "the name", "a string", name)
  if not DEVICES[name] and not name:find("^opencl:%d+$") then
    core.fail("device: unknown device '%s'; the choices are cpu, opencl, opencl:N, default", name)
  end
  return core.on_device(name, check.callable("device", "the second argument", fn), ...)
end)

sb.evaluate = core.export(function(fn, ...)
  return core.evaluate(check.callable("evaluate", "the argument", fn), ...)
end)
