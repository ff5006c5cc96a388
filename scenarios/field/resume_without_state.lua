-- A resumed run drifts from the unbroken one. The omission is planted: the checkpoint holds the model and the data's
-- position, but not Adam's moments and counter, which therefore start again from zero.
sb.scenario { seed = 7 }

local x = sb.random.normal({ 48, 6 })
local y = sb.matmul(x, sb.random.normal({ 6, 1 }))
local loader = sb.data.dataset(x, y):shuffle():batch(16):repeated():loader()
local model = sb.layers.dense { inputs = 6, units = 1 }
local adam = sb.optim.adam(model:parameters(), { lr = 0.05 })

local train_step = sb.graph(function(inputs, targets)
  local grads, loss = sb.grad(model:parameters(), function()
    return sb.losses.mse(model(inputs), targets)
  end)
  adam:apply(grads)
  return loss
end)

local checkpoint = sb.checkpoint("training", { model, loader })
checkpoint:restore()
for step in sb.steps(10) do
  sb.metric("loss", train_step(loader:next()))
  if step % 4 == 3 then
    checkpoint:save()
  end
end
