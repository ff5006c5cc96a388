-- A small convolutional network tells noisy images with a bright row from those with a bright column.
local params = sb.scenario { seed = 1, numerics = "reproducible", params = { steps = 32, batch = 16 } }
local SIDE, IMAGES = 6, 96

local labels = sb.random.integers(0, 2, { IMAGES })
local line = sb.equal(sb.random.integers(0, SIDE, { IMAGES, 1 }), sb.reshape(sb.arange(SIDE), { 1, SIDE }))
local is_column = sb.reshape(sb.equal(labels, 1), { IMAGES, 1, 1, 1 })
local bright = sb.where(is_column, sb.reshape(line, { IMAGES, 1, SIDE, 1 }), sb.reshape(line, { IMAGES, SIDE, 1, 1 }))
local images = sb.cast(bright, "float32") + 0.2 * sb.random.normal({ IMAGES, SIDE, SIDE, 1 })
local loader = sb.data.dataset(images, labels):shuffle():batch(params.batch):repeated():loader()

local model = sb.layers.sequential {
  sb.layers.conv2d { inputs = 1, filters = 4, size = 3, padding = "same", bias = false },
  sb.layers.batch_norm { inputs = 4 },
  sb.relu,
  sb.layers.max_pool { size = 2 },
  sb.layers.flatten(),
  sb.layers.dropout { rate = 0.1 },
  sb.layers.dense { inputs = 36, units = 2 },
}
local optimizer = sb.optim.sgd(model:parameters(), { lr = 0.02, momentum = 0.9 })

local train_step = sb.graph(function(x, y)
  local grads, loss = sb.grad(model:parameters(), function()
    return sb.losses.softmax_cross_entropy(model(x), y)
  end)
  optimizer:apply(grads)
  return loss
end)

local checkpoint = sb.checkpoint("cnn", { model, optimizer, loader })
checkpoint:restore()
for step in sb.steps(params.steps) do
  sb.metric("loss", train_step(loader:next()))
  if step == params.steps - 1 then
    sb.evaluate(function()
      local guesses = sb.argmax(model(images, { training = false }), { axis = 1 })
      sb.metric("accuracy", sb.mean(sb.cast(sb.equal(guesses, labels), "float32")))
    end)
  end
  if step % 8 == 7 then
    checkpoint:save()
  end
end
