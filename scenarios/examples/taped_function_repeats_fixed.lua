-- The repair of taped_function_repeats.lua: the noise comes from a key that changes with the step,
-- so it no longer matters which variant of the function runs.
sb.scenario { seed = 0, seeding = "tensorflow" }

local perturb = sb.graph(function(x, key)
  local noise = sb.random.uniform({ 1 }, { key = key })
  return x + noise, noise
end)

local x = sb.variable("x", sb.random.uniform({ 1 }))
local adam = sb.optim.adam({ x }, { lr = 1e-3 })

for step in sb.steps(10) do
  local key = sb.key(0):fold(step)
  if step % 2 == 0 then
    local grads, _, noise = sb.grad({ x }, function()
      local loss, noise = perturb(x, key)
      return sb.sum(loss), noise
    end)
    adam:apply(grads)
    sb.metric("noise", noise)
  else
    local _, noise = perturb(x, key)
    sb.metric("noise", noise)
  end
end
