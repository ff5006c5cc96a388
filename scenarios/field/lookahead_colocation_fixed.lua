-- The repaired twin of lookahead_colocation.lua: on the same partial plugin, Lookahead counts in a type that it has.
sb.scenario {
  seed = 3,
  placement = "strict",
  withhold = { opencl = { "floor_divide:int64", "multiply:int64", "equal:int64" } },
}

local model, optimizer
sb.device("default", function()
  model = sb.layers.dense { inputs = 6, units = 1 }
  local radam = sb.optim.radam(model:parameters(), { lr = 0.002, style = "keras" })
  optimizer = sb.optim.lookahead(radam, { sync_period = 6, counter_dtype = "int32" })
end)
local teacher = sb.random.normal({ 6, 1 })

local train_step = sb.graph(function(x)
  local grads, loss = sb.grad(model:parameters(), function()
    return sb.losses.mse(model(x), sb.matmul(x, teacher))
  end)
  optimizer:apply(grads)
  return loss
end)

for _ in sb.steps(7) do
  sb.metric("loss", train_step(sb.random.normal({ 16, 6 }, { stream = "data" })))
end
