-- Loss scaling over a multi-optimizer fails with "Cannot update variable with shape [0]" (keras-team/keras#17213).
-- The multi-optimizer makes its counter on first use. A graph first uses it in the scaler's "gradients are finite"
-- branch, so only that branch initialises it, and an overflow at the very first step counts on a counter that is not
-- there. As written no step overflows and the fault lies hidden; `--param initial_scale=1e9` brings it out.
local params = sb.scenario { seed = 6, params = { initial_scale = 128.0 } }

local body = sb.layers.dense { inputs = 6, units = 8, activation = "tanh" }
local head = sb.layers.dense { inputs = 8, units = 1 }
local teacher = 0.3 * sb.random.normal({ 6, 1 })
local per_layer = sb.optim.multi {
  sb.optim.adam(body:parameters(), { lr = 0.001 }),
  sb.optim.adam(head:parameters(), { lr = 0.01 }),
}

-- Like Addons' MultiOptimizer, this counts steps in a variable that it makes lazily.
local multi = {}

function multi:iterations()
  self.counter = self.counter or sb.variable("multi/iterations", function()
    return sb.tensor(0, { dtype = "int64" })
  end)
  return self.counter
end

function multi:apply(grads)
  per_layer:apply(grads)
  self:iterations():assign(self:iterations() + 1)
end

function multi:skip()
  self:iterations():assign(self:iterations() + 1)
end

function multi.parameters()
  return per_layer:parameters()
end

function multi:variables()
  return { self:iterations(), table.unpack(per_layer:variables()) }
end

local scaler = sb.optim.loss_scale(multi, { initial_scale = params.initial_scale, count_skipped = true })

local train_step = sb.graph(function(x)
  local grads, _, loss = sb.grad(scaler:parameters(), function()
    local loss = sb.losses.mse(head(body(sb.cast(x, "float16"))), sb.matmul(x, teacher))
    return scaler:scale(loss), loss
  end)
  return loss, scaler:apply(grads)
end)

for _ in sb.steps(4) do
  local loss, finite = train_step(sb.random.normal({ 16, 6 }, { stream = "data" }))
  sb.metric("loss", loss)
  sb.metric("finite", finite)
end
