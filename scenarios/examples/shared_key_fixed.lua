-- The repair of shared_key.lua: the step's key is split, so inputs and label noise are independent.
local w = sb.variable("w", sb.zeros({ 8, 1 }))
local sgd = sb.optim.sgd({ w }, { lr = 0.1 })

for step in sb.steps(20) do
  local input_key, noise_key = sb.key(7):fold(step):split(2)
  local x = sb.random.uniform({ 32, 8 }, { key = input_key })
  local noise = sb.random.normal({ 32, 1 }, { key = noise_key })
  local y = sb.matmul(x, sb.ones({ 8, 1 })) + 0.1 * noise
  local grads, loss = sb.grad({ w }, function()
    local residual = sb.matmul(x, w) - y
    return sb.mean(residual * residual)
  end)
  sgd:apply(grads)
  sb.metric("loss", loss)
end
