-- Datasets. Each stage computes element i of pass p on demand, so a position is all the state there is to save.
--
-- A stage's `_fetch(pass, i)` gives the element, its epoch and its worker. While a pipeline only reorders rows, it
-- keeps the source's `_tensors` and an element is a row number, so that a batch costs one gather per tensor.
local sb, core = ...
local check = core.check

sb.data = {}

local Dataset = core.class()

local function derive(parent, changes)
  local stage = { _length = parent._length, _tensors = parent._tensors, _shuffled = parent._shuffled,
    _batched = parent._batched, _source = parent._source, _passes = 0 }
  for name, value in pairs(changes) do
    stage[name] = value
  end
  return setmetatable(stage, Dataset)
end

local function gather_rows(tensors, rows)
  local indices, gathered = sb.tensor(rows, { dtype = "int32" }), {}
  for i, tensor in ipairs(tensors) do
    gathered[i] = sb.gather(tensor, indices)
  end
  return gathered
end

local function fetch_values(stage, pass, i)
  local element, epoch, worker = stage._fetch(pass, i)
  return stage._tensors and gather_rows(stage._tensors, element) or element, epoch, worker
end

local function require_finite(what, stage)
  if stage._length == math.huge then
    core.fail("%s: the dataset never ends; put %s before repeated()", what, what)
  end
end

sb.data.dataset = core.export(function(...)
  local tensors = table.pack(...)
  local length = check.tensor("dataset", "argument 1", tensors[1])[1]
  check.that(length and length > 0, "dataset", "argument 1", "a tensor with at least one row", tensors[1])
  for i = 2, tensors.n do
    check.that(check.tensor("dataset", "argument " .. i, tensors[i])[1] == length, "dataset", "argument " .. i,
      "a tensor with " .. length .. " rows, like the first", tensors[i])
  end
  return derive({ _length = length, _tensors = tensors, _shuffled = false, _source = core.here("dataset") }, {
    _fetch = function(pass, i)
      return i, pass
    end,
  })
end)

function Dataset:size()
  return self._length
end

function Dataset:shuffle(options)
  options = core.options("shuffle", options, { key = core.none, reshuffle = true })
  check.boolean("shuffle", "reshuffle", options.reshuffle)
  require_finite("shuffle", self)
  -- A key of its own makes the order a function of the pass alone, whichever step first asks for it.
  local key = options.key or sb.key(sb.random.integers(0, 1 << 62, {}, { stream = "shuffle", dtype = "int64" }):item())
  check.that(core.kind(key) == "key", "shuffle", "key", "a key from sb.key", key)
  local orders, recent = {}, {}
  return derive(self, {
    _shuffled = self._shuffled or options.reshuffle,
    _source = core.here("shuffle"),
    _fetch = function(pass, i)
      local turn = options.reshuffle and pass or 0
      if not recent[turn] then
        orders[turn] = orders[turn] or sb.random.permutation(self._length, { key = key:fold(turn) })
        recent[turn], recent[turn - 2] = orders[turn]:tolist(), nil
      end
      local element, _, worker = self._fetch(pass, recent[turn][i + 1])
      return element, pass, worker
    end,
  })
end

local function stack_elements(elements)
  local stacked = {}
  for column = 1, #elements[1] do
    local values = {}
    for i, element in ipairs(elements) do
      values[i] = element[column]
    end
    stacked[column] = sb.stack(values, { axis = 0 })
  end
  return stacked
end

function Dataset:batch(size, options)
  options = core.options("batch", options, { drop_remainder = false })
  size = check.integer("batch", "the size", size, 1)
  local length = self._length
  if length < math.huge then
    length = (length + (check.boolean("batch", "drop_remainder", options.drop_remainder) and 0 or size - 1)) // size
  end
  if length == 0 then
    core.fail("batch: %d elements do not fill one batch of %d", self._length, size)
  end
  return derive(self, {
    _length = length,
    _tensors = false,
    _batched = true,
    _fetch = function(pass, i)
      local first, epoch, worker = self._fetch(pass, i * size)
      local elements = { first }
      for n = 2, math.min(size, self._length - i * size) do
        elements[n] = self._fetch(pass, i * size + n - 1)
      end
      return self._tensors and gather_rows(self._tensors, elements) or stack_elements(elements), epoch, worker
    end,
  })
end

function Dataset:repeated(count)
  require_finite("repeated", self)
  count = count and check.integer("repeated", "the count", count, 1)
  local length = self._length
  return derive(self, {
    _length = count and count * length or math.huge,
    _fetch = function(pass, i)
      return self._fetch(pass * (count or 1) + i // length, i % length)
    end,
  })
end

function Dataset:cache()
  require_finite("cache", self)
  local elements, workers = {}, {}
  return derive(self, {
    _source = self._shuffled and core.here("cache") or self._source,
    _fetch = function(pass, i)
      if not elements[i] then
        local element, _, worker = self._fetch(0, i)
        elements[i], workers[i] = element, worker
      end
      return elements[i], pass, workers[i]
    end,
  })
end

function Dataset:map(transform)
  check.callable("map", "the argument", transform)
  return derive(self, {
    _tensors = false,
    _fetch = function(pass, i)
      local values, epoch, worker = fetch_values(self, pass, i)
      values = table.pack(transform(table.unpack(values)))
      for n = 1, math.max(values.n, 1) do
        check.tensor("map", "the function's result " .. n, values[n])
      end
      return values, epoch, worker
    end,
  })
end

function Dataset:shard(count, index)
  count = check.integer("shard", "the count", count, 1)
  index = check.integer("shard", "the index", index, 0)
  check.that(index < count, "shard", "the index", "below the count, " .. count, index)
  if index >= self._length then
    core.fail("shard: %d elements leave none for shard %d", self._length, index)
  end
  return derive(self, {
    _length = self._length < math.huge and (self._length - index + count - 1) // count or math.huge,
    _fetch = function(pass, i)
      return self._fetch(pass, i * count + index)
    end,
  })
end

-- Whose turn it is at position i, and how many turns that worker has had. One that has run out is passed over.
local function turn_at(pipelines, i)
  local rounds = 0
  while true do
    local active, shortest = {}, math.huge
    for n, pipeline in ipairs(pipelines) do
      if pipeline._length > rounds then
        active[#active + 1], shortest = n, math.min(shortest, pipeline._length)
      end
    end
    if i // #active < shortest - rounds then
      return active[i % #active + 1], rounds + i // #active
    end
    i, rounds = i - (shortest - rounds) * #active, shortest
  end
end

function Dataset:workers(count, make_pipeline)
  count = check.integer("workers", "the count", count, 1)
  check.callable("workers", "the second argument", make_pipeline)
  local pipelines, length, shuffled = {}, 0, false
  for n = 1, count do
    local pipeline = make_pipeline(self, n - 1, count)
    check.that(core.kind(pipeline) == "table" and pipeline._fetch, "workers", "the function's result", "a dataset",
      pipeline)
    pipelines[n], length, shuffled = pipeline, length + pipeline._length, shuffled or pipeline._shuffled
  end
  return derive(self, {
    _length = length,
    _tensors = false,
    _shuffled = shuffled,
    _batched = pipelines[1]._batched,
    _source = core.here("workers"),
    _fetch = function(pass, i)
      local n, turn = turn_at(pipelines, i)
      local values, epoch = fetch_values(pipelines[n], pass, turn)
      return values, epoch, n - 1
    end,
  })
end

local readers = 0

local function new_reader_id()
  readers = readers + 1
  return readers
end

-- Yields the element at a cursor {pass, position, epoch, index within that epoch}, and moves the cursor on.
local function advance(dataset, reader, cursor)
  if core.tracing() then
    core.fail("a dataset is read while a graph is traced, which would freeze one batch; pass the batch as an argument")
  end
  local pass, position, last_epoch, index = table.unpack(cursor)
  if position >= dataset._length then
    cursor[1], cursor[2] = pass + 1, 0
    return {}
  end
  local values, epoch, worker = fetch_values(dataset, pass, position)
  -- Workers cross into the next epoch one by one, so the count restarts only when a new one is reached.
  if epoch > last_epoch then
    last_epoch, index = epoch, 0
  end
  core.record_batch { loader = reader, source = dataset._source, epoch = epoch, index = index, worker = worker or -1,
    shuffled = dataset._shuffled, single = not dataset._batched, tensors = values }
  cursor[2], cursor[3], cursor[4] = position + 1, last_epoch, index + 1
  return values
end

function Dataset:each(pass)
  pass = check.integer("each", "the epoch", pass or self._passes, 0)
  -- An epoch that is read again must not look like the rest of its first reading.
  self._reader = pass >= self._passes and self._reader or new_reader_id()
  self._passes = pass + 1
  local reader, cursor = self._reader, { pass, 0, -1, 0 }
  return core.export(function()
    return table.unpack(advance(self, reader, cursor))
  end)
end

local Loader = core.class()

function Dataset:loader(options)
  options = core.options("loader", options, { name = core.none })
  local name = options.name or core.unique_name("loader")
  check.that(type(name) == "string", "loader", "name", "a string", name)
  local position = sb.variable(name .. "/position", sb.tensor({ 0, 0, -1, 0 }, { dtype = "int64" }))
  return setmetatable({ _dataset = self, _reader = new_reader_id(), _position = position }, Loader)
end

local function read_next(loader)
  local cursor = core.tracing() or loader._position:value():tolist()
  local values = advance(loader._dataset, loader._reader, cursor)
  loader._position:assign(sb.tensor(cursor, { dtype = "int64" }))
  return values
end

function Loader:next()
  local values = read_next(self)
  -- Giving nothing is how an epoch ends, so it is no error. It explains one that follows, though.
  if not values[1] then
    core.exhausted_loader = { loader = self, step = core.step(), size = self._dataset._length }
  elseif core.exhausted_loader and core.exhausted_loader.loader == self then
    core.exhausted_loader = nil
  end
  return table.unpack(values)
end

function Loader:__call(...)
  -- A for loop passes two arguments, and expects the end of the epoch.
  if select("#", ...) == 0 then
    return self:next()
  end
  return table.unpack(read_next(self))
end

function Loader:variables()
  return { self._position }
end
