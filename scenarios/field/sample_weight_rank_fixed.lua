-- The repaired twin of sample_weight_rank.lua: the custom loss keeps one value per sample for the weights to meet.
local params = sb.scenario { seed = 5, params = { weights_rank = 2 } }
local BATCH = 128

local model = sb.layers.sequential {
  sb.layers.dense { inputs = 3, units = 64, activation = "relu" },
  sb.layers.dense { inputs = 64, units = 32, activation = "relu" },
  sb.layers.dense { inputs = 32, units = 2 },
}
local teacher = sb.random.normal({ 3, 2 })
local adam = sb.optim.adam(model:parameters(), { lr = 0.01, style = "keras" })

local function rmse(prediction, target)
  return sb.sqrt(sb.mean(sb.square(prediction - target), { axis = { 1, 2 } }))
end

local train_step = sb.graph(function(x, y, weights)
  local grads, loss = sb.grad(model:parameters(), function()
    return sb.losses.reduce(rmse(model(x), y), { weights = weights })
  end)
  adam:apply(grads)
  return loss
end)

for _ in sb.steps(5) do
  local x = sb.random.normal({ BATCH, 2, 3 }, { stream = "data" })
  local shape = params.weights_rank == 1 and { BATCH } or { BATCH, 1 }
  local weights = sb.cast(sb.random.integers(0, 3, shape, { stream = "weights" }), "float32")
  sb.metric("loss", train_step(x, sb.matmul(x, teacher), weights))
end
