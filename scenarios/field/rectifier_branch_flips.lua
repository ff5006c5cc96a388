-- The loss depends on the device that trains, under RAdam but not under Adam (tensorflow/addons#2777).
-- The true cause is not known. This models a possible cause, and nothing is planted: RAdam compares a float32
-- statistic with 5 to choose between plain momentum and the adaptive update. At the fifth update it is 4.986, and a
-- pow that is one ULP lower makes it 5.010.
sb.scenario { seed = 2 }

local model = sb.layers.dense { inputs = 6, units = 1 }
local teacher = sb.random.normal({ 6, 1 })
local radam = sb.optim.radam(model:parameters(), { lr = 0.002, style = "keras", precision = "float32" })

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
