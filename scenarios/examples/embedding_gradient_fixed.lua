-- The repair of embedding_gradient.lua: reproducible numerics add the rows in one fixed order.
local params = sb.scenario { seed = 3, numerics = "reproducible", params = { lookups = 1 << 17 } }

local rows = sb.variable("rows", sb.random.normal({ 64, 8 }))
local sgd = sb.optim.sgd({ rows }, { lr = 0.5 })

for _ in sb.steps(3) do
  local ids = sb.random.integers(0, 64, { params.lookups })
  local target = sb.random.normal({ params.lookups, 8 })
  local grads, loss = sb.grad({ rows }, function()
    local residual = sb.gather(rows, ids) - target
    return sb.mean(residual * residual)
  end)
  sgd:apply(grads)
  sb.metric("loss", loss)
end
