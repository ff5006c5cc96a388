-- version_1.lock was written for this scenario, and must hold for ever: never update it. The shared key is planted.
sb.scenario { seed = 5, numerics = "reproducible" }
local w = sb.variable("w", sb.random.normal({ 8 }))
for step in sb.steps(30) do
  local key = sb.key(7):fold(step)
  local scale = sb.random.uniform({ 8 }, { key = key })
  w:assign(sb.tanh(w * scale + sb.random.normal({ 8 }, { key = key })))
  sb.metric("total", sb.sum(w))
end
