-- The repaired twin of rectifier_branch_flips.lua: in float64 no rounding moves the statistic across the threshold.
sb.scenario { seed = 2 }

local model = sb.layers.dense { inputs = 6, units = 1 }
local teacher = sb.random.normal({ 6, 1 })
local radam = sb.optim.radam(model:parameters(), { lr = 0.002, style = "keras", precision = "float64" })

local train_step = sb.graph(function(x)
  local grads, loss = sb.grad(model:parameters(), function()
    return sb.losses.mse(model(x), sb.matmul(x, teacher))
  end)
  radam:apply(grads)
  return loss
end)

for _ in sb.steps(8) do
  sb.metric("loss", train_step(sb.random.normal({ 16, 6 }, { stream = "data" })))
end
