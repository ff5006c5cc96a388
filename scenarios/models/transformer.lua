-- One causal transformer block learns to give, at each position, the sequence's first token: it needs attention.
local params = sb.scenario { seed = 3, numerics = "reproducible", params = { steps = 20, batch = 16 } }
local VOCABULARY, LENGTH, WIDTH = 4, 5, 12

local tokens = sb.layers.embedding { name = "tokens", inputs = VOCABULARY, units = WIDTH }
local positions = sb.layers.embedding { name = "positions", inputs = LENGTH, units = WIDTH }
local attend = sb.layers.sequential {
  sb.layers.layer_norm { inputs = WIDTH },
  sb.layers.attention { inputs = WIDTH, heads = 2, causal = true },
}
local feed_forward = sb.layers.sequential {
  sb.layers.layer_norm { inputs = WIDTH },
  sb.layers.dense { inputs = WIDTH, units = 2 * WIDTH, activation = "gelu" },
  sb.layers.dense { inputs = 2 * WIDTH, units = WIDTH },
  sb.layers.dropout { rate = 0.05 },
}
local head = sb.layers.dense { name = "head", inputs = WIDTH, units = VOCABULARY }

local model = sb.layers.compose({ tokens, positions, attend, feed_forward, head }, function(ids, options)
  local x = tokens(ids) + positions(sb.arange(LENGTH))
  x = x + attend(x, options)
  return head(x + feed_forward(x, options))
end)
local schedule = sb.optim.cosine_decay { lr = 0.04, final = 0.01, warmup = 2, steps = math.max(params.steps, 3) }
local optimizer = sb.optim.adamw(model:parameters(), { lr = schedule })

local train_step = sb.graph(function(ids)
  local first = sb.broadcast_to(sb.slice(ids, { axis = 1, stop = 1 }), ids:shape())
  local grads, loss = sb.grad(model:parameters(), function()
    return sb.losses.softmax_cross_entropy(model(ids), first)
  end)
  optimizer:apply(grads)
  return loss
end)

for _ in sb.steps(params.steps) do
  sb.metric("loss", train_step(sb.random.integers(0, VOCABULARY, { params.batch, LENGTH }, { stream = "data" })))
end
