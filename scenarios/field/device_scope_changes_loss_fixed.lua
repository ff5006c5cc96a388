-- The repaired twin of device_scope_changes_loss.lua: the planted kernel gives way to the built-in one.
local params = sb.scenario { seed = 1, params = { steps = 8, optimizer = "lookahead" } }
local BATCH, FRAMES, BANDS = 4, 12, 5

local body = sb.layers.tcn { inputs = BANDS, filters = 6, dilations = { 1, 2 } }
local heads = sb.layers.dense { inputs = 6, units = 3, activation = "sigmoid" }
local model = sb.layers.sequential { body, heads }

local optimizer
if params.optimizer == "adam" then
  optimizer = sb.optim.adam(model:parameters(), { lr = 0.002 })
else
  local radam = sb.optim.radam(model:parameters(), { lr = 0.002, style = "keras" })
  optimizer = sb.optim.lookahead(radam, { sync_period = 6, slow_step_size = 0.5, clipnorm = 0.5 })
end

local function channel(x, index)
  return sb.slice(x, { axis = 2, start = index, stop = index + 1 })
end

local train_step = sb.graph(function(x, annotated)
  local grads, loss = sb.grad(model:parameters(), function()
    local predictions, total = model(x), 0
    for task = 0, 2 do
      local target, mask = sb.greater(channel(x, task), 0), channel(annotated, task)
      total = total + sb.losses.binary_cross_entropy(channel(predictions, task), target, { mask = mask })
    end
    return total
  end)
  optimizer:apply(grads)
  return loss
end)

for _ in sb.steps(params.steps) do
  local x = sb.random.normal({ BATCH, FRAMES, BANDS }, { stream = "data" })
  local annotated = sb.less(sb.random.uniform({ BATCH, FRAMES, 3 }, { stream = "data" }), 0.8)
  sb.metric("loss", train_step(x, annotated))
end
