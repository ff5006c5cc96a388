-- The repaired twin of slot_loses_shape.lua: without the planted write, the rectifier stays a scalar.
sb.scenario { seed = 4 }
local WARM_UP, REFRESH_PERIOD = 6, 4

local kernel = sb.variable("kernel", 0.1 * sb.random.normal({ 5, 40, 20 }))
local momentum = sb.variable("optimizer/momentum", sb.zeros_like(kernel))
local rectifier = sb.variable("optimizer/rectifier", sb.tensor(1.0))

local refresh_rectifier = sb.graph(function(progress)
  local value = sb.sqrt(progress)
  rectifier:assign(value)
end)

local train_step = sb.graph(function(x, rectified)
  local grads, loss = sb.grad({ kernel }, function()
    local y = sb.nn.conv1d(x, kernel, nil, { padding = "causal" })
    return sb.mean(y * y)
  end)
  momentum:assign(0.9 * momentum + 0.1 * grads[1])
  local update = rectified and rectifier * momentum or momentum
  kernel:assign(kernel - 0.1 * update)
  return loss
end)

for step in sb.steps(10) do
  sb.metric("loss", train_step(sb.random.normal({ 2, 8, 40 }, { stream = "data" }), step >= WARM_UP))
  if (step + 1) % REFRESH_PERIOD == 0 then
    refresh_rectifier(sb.tensor(step / 10))
  end
end
