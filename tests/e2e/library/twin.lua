-- The same as `twin` in cases.cpp.
sb.scenario { seed = 5, numerics = "reproducible" }
sb.metric("set-up", sb.random.normal({ 3 }))
for step in sb.steps(2) do
  local first, second = sb.key(7):fold(step):split(2)
  sb.metric("uniform", sb.random.uniform({ 2, 3 }, { stream = "a", dtype = "float64" }))
  sb.metric("truncated", sb.random.truncated_normal({ 5 }, { stream = "a" }))
  sb.metric("integers", sb.random.integers(-3, 9, { 6 }, { key = first, dtype = "int64" }))
  local order = sb.random.permutation(4, { key = second })
  local x = sb.gather(sb.random.normal({ 4, 5000 }), order)
  sb.metric("sum", sb.sum(sb.tanh(x), { axis = 1, keepdims = true }))
  sb.metric("narrow", sb.cast(order, "bfloat16"))
  sb.metric("slice", sb.slice(order, { start = 3, step = -2 }))
end
