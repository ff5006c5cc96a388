-- Training crashes mid-run with "Incompatible shapes: [0] vs. [5,40,20]" (tensorflow/addons#2578).
-- The true cause is not known. This models a possible cause with a planted fault: at the fourth update the optimizer's
-- rectifier is replaced by an empty tensor, as a buffer freed too early might be. Nothing reads it during the warm-up,
-- so the crash comes three steps later, in an innocent multiplication.
sb.scenario { seed = 4 }
local WARM_UP, REFRESH_PERIOD = 6, 4

local kernel = sb.variable("kernel", 0.1 * sb.random.normal({ 5, 40, 20 }))
local momentum = sb.variable("optimizer/momentum", sb.zeros_like(kernel))
local rectifier = sb.variable("optimizer/rectifier", sb.tensor(1.0))

local refresh_rectifier = sb.graph(function(progress)
  local value = sb.sqrt(progress)
  rectifier:assign(sb.slice(sb.reshape(value, { 1 }), { axis = 0, stop = 0 })) -- planted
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
