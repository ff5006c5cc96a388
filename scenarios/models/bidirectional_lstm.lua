-- A bidirectional LSTM says at each position whether the next value is above the one before: it needs both directions.
local params = sb.scenario { seed = 2, numerics = "reproducible", params = { steps = 40, batch = 32, length = 4 } }

local model = sb.layers.sequential {
  sb.layers.lstm { inputs = 1, units = 6, bidirectional = true },
  sb.layers.dense { inputs = 12, units = 1 },
}
local optimizer = sb.optim.adam(model:parameters(), { lr = 0.1, beta1 = 0.8, global_clipnorm = 1 })

local train_step = sb.graph(function(x)
  local padded = sb.pad(x, { { 0, 0 }, { 1, 1 }, { 0, 0 } })
  local rises = sb.greater(sb.slice(padded, { axis = 1, start = 2 }), sb.slice(padded, { axis = 1, stop = -2 }))
  local grads, loss = sb.grad(model:parameters(), function()
    return sb.losses.binary_cross_entropy(model(x), rises, { from_logits = true })
  end)
  optimizer:apply(grads)
  return loss
end)

for _ in sb.steps(params.steps) do
  sb.metric("loss", train_step(sb.random.normal({ params.batch, params.length, 1 }, { stream = "data" })))
end
