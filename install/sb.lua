---@meta
-- The scenario API, for the Lua language server. Axes, indices and steps count from 0.

---@alias sb.DType "bool"|"int32"|"int64"|"float16"|"bfloat16"|"float32"|"float64"
---@alias sb.Shape integer[]
---@alias sb.Operand sb.Tensor|number|boolean
---@alias sb.Data sb.Operand|table # A tensor, a number, or nested lists of numbers
---@alias sb.Sizes integer|integer[] # One for all axes, or one for each
---@alias sb.Unary fun(x: sb.Operand): sb.Tensor
---@alias sb.Binary fun(a: sb.Operand, b: sb.Operand): sb.Tensor
---@alias sb.Reduction fun(x: sb.Tensor, options?: sb.ReductionOptions): sb.Tensor

---@class sb
---@field data sb.data
---@field layers sb.layers
---@field losses sb.losses
---@field nn sb.nn
---@field optim sb.optim
---@field random sb.random
---
---@field scenario fun(options: sb.ScenarioOptions): table # The header, before any other use of sb. Gives the params
---@field steps fun(count: integer): (fun(): integer) # The training loop. A second loop goes on counting
---@field step fun(): integer # The current step; -1 in the set-up
---@field metric fun(name: string, value: sb.Data)
---@field evaluate fun(fn: function, ...): ... # Calls fn; repeated draws and data inside are deliberate
---@field checkpoint fun(name: string, members: table): sb.Checkpoint
---@field kernel fun(options: sb.KernelOptions) # Replaces an OpenCL kernel with your own
---@field key fun(seed: integer): sb.Key
---
---@field graph fun(fn: function): function # Traced once for each signature in graph mode; just fn in eager mode
---@field grad fun(targets: sb.Tensor[], fn: function): sb.Tensor[], sb.Tensor, ... # The gradients, then fn's results
---@field cond fun(predicate: sb.Tensor|boolean, then_fn: function, else_fn?: function): ...
---@field loop fun(count: integer, body: function, ...): ... # body(i, ...) gives the next state
---@field while_loop fun(condition: function, body: function, ...): ...
---@field device fun(name: "cpu"|"opencl"|"default"|string, fn: function, ...): ... # Places the ops of fn
---
---@field tensor fun(nested: sb.Data, options?: sb.DTypeOption): sb.Tensor
---@field zeros fun(shape: sb.Shape, options?: sb.DTypeOption): sb.Tensor
---@field ones fun(shape: sb.Shape, options?: sb.DTypeOption): sb.Tensor
---@field full fun(shape: sb.Shape, value: number, options?: sb.DTypeOption): sb.Tensor
---@field zeros_like fun(x: sb.Tensor, options?: sb.DTypeOption): sb.Tensor
---@field ones_like fun(x: sb.Tensor, options?: sb.DTypeOption): sb.Tensor
---@field arange fun(start: number, stop?: number|table, step?: number|table, options?: sb.DTypeOption): sb.Tensor
---@field variable fun(name: string, initial: sb.Data|function): sb.Variable # A function runs at the first use
---
---@field abs sb.Unary
---@field cos sb.Unary
---@field exp sb.Unary
---@field floor sb.Unary
---@field isfinite sb.Unary
---@field isnan sb.Unary
---@field log sb.Unary
---@field log1p sb.Unary
---@field logical_not sb.Unary
---@field negative sb.Unary
---@field relu sb.Unary
---@field sigmoid sb.Unary
---@field sign sb.Unary
---@field sin sb.Unary
---@field sqrt sb.Unary
---@field square sb.Unary
---@field stop_gradient sb.Unary
---@field tanh sb.Unary
---
---@field add sb.Binary
---@field divide sb.Binary
---@field equal sb.Binary
---@field floor_divide sb.Binary
---@field greater sb.Binary
---@field greater_equal sb.Binary
---@field less sb.Binary
---@field less_equal sb.Binary
---@field logical_and sb.Binary
---@field logical_or sb.Binary
---@field maximum sb.Binary
---@field minimum sb.Binary
---@field mod sb.Binary
---@field multiply sb.Binary
---@field not_equal sb.Binary
---@field pow sb.Binary
---@field subtract sb.Binary
---
---@field all sb.Reduction
---@field any sb.Reduction
---@field argmax sb.Reduction
---@field max sb.Reduction
---@field mean sb.Reduction
---@field min sb.Reduction
---@field sum sb.Reduction
---
---@field where fun(mask: sb.Operand, a: sb.Operand, b: sb.Operand): sb.Tensor
---@field clip fun(x: sb.Tensor, low?: sb.Operand, high?: sb.Operand): sb.Tensor
---@field cast fun(x: sb.Data, dtype: sb.DType): sb.Tensor
---@field matmul fun(a: sb.Tensor, b: sb.Tensor, options?: sb.MatmulOptions): sb.Tensor
---@field gather fun(x: sb.Tensor, indices: sb.Data): sb.Tensor # Along axis 0
---@field scatter_add fun(x: sb.Tensor, indices: sb.Data, updates: sb.Data): sb.Tensor # Along axis 0
---
---@field reshape fun(x: sb.Tensor, shape: sb.Shape): sb.Tensor # One size may be -1
---@field broadcast_to fun(x: sb.Tensor, shape: sb.Shape): sb.Tensor
---@field expand_dims fun(x: sb.Tensor, axis: integer): sb.Tensor
---@field squeeze fun(x: sb.Tensor, axis?: integer): sb.Tensor
---@field transpose fun(x: sb.Tensor, axes?: integer[]): sb.Tensor
---@field flip fun(x: sb.Tensor, axis: integer): sb.Tensor
---@field concatenate fun(tensors: sb.Tensor[], options?: sb.AxisOption): sb.Tensor
---@field stack fun(tensors: sb.Operand[], options?: sb.AxisOption): sb.Tensor
---@field slice fun(x: sb.Tensor, options: sb.SliceOptions): sb.Tensor # As in Python
---@field pad fun(x: sb.Tensor, widths: integer[][]): sb.Tensor # One {before, after} for each axis
sb = {} -- luacheck: ignore

---@class sb.ScenarioOptions
---@field seed? integer|false # Default: 0
---@field seeding? "stateless"|"tensorflow"
---@field numerics? "native"|"reproducible"
---@field placement? "strict"|"soft"
---@field params? table<string, number|boolean|string> # Defaults, which --param NAME=VALUE overrides
---@field withhold? { opencl: string[] } # Kernels to take away: "op", "op:dtype" or ":dtype"

---@class sb.KernelOptions
---@field op string
---@field dtype? sb.DType
---@field source? string
---@field file? string
---@field entry? string
---@field local_size? integer

---@class sb.DTypeOption
---@field dtype? sb.DType

---@class sb.AxisOption
---@field axis? integer

---@class sb.ReductionOptions
---@field axis? integer|integer[] # Default: all
---@field keepdims? boolean

---@class sb.MatmulOptions
---@field transpose_a? boolean
---@field transpose_b? boolean

---@class sb.SliceOptions: sb.AxisOption
---@field start? integer
---@field stop? integer
---@field step? integer

---@class sb.Tensor
---@operator add(sb.Operand): sb.Tensor
---@operator sub(sb.Operand): sb.Tensor
---@operator mul(sb.Operand): sb.Tensor
---@operator div(sb.Operand): sb.Tensor
---@operator idiv(sb.Operand): sb.Tensor
---@operator mod(sb.Operand): sb.Tensor
---@operator pow(sb.Operand): sb.Tensor
---@operator unm: sb.Tensor
---@field shape fun(self: sb.Tensor): sb.Shape
---@field dtype fun(self: sb.Tensor): sb.DType
---@field size fun(self: sb.Tensor): integer # The number of elements
---@field item fun(self: sb.Tensor): any # The one element. Not while a graph is traced
---@field tolist fun(self: sb.Tensor): any # Nested lists. Not while a graph is traced

---@class sb.Variable: sb.Tensor
---@operator add(sb.Operand): sb.Tensor
---@operator sub(sb.Operand): sb.Tensor
---@operator mul(sb.Operand): sb.Tensor
---@operator div(sb.Operand): sb.Tensor
---@operator idiv(sb.Operand): sb.Tensor
---@operator mod(sb.Operand): sb.Tensor
---@operator pow(sb.Operand): sb.Tensor
---@operator unm: sb.Tensor
---@field assign fun(self: sb.Variable, value: sb.Data)
---@field value fun(self: sb.Variable): sb.Tensor
---@field name fun(self: sb.Variable): string

---@class sb.Checkpoint
---@field save fun(self: sb.Checkpoint) # Last in the step
---@field restore fun(self: sb.Checkpoint): boolean, integer? # Whether there was one, and the last step that it covers

-- Draws

---@class sb.Key
---@field fold fun(self: sb.Key, data: integer|sb.Tensor): sb.Key
---@field split fun(self: sb.Key, count?: integer): ...: sb.Key

---@class sb.random
---@field uniform fun(shape: sb.Shape, options?: sb.UniformOptions): sb.Tensor
---@field normal fun(shape: sb.Shape, options?: sb.NormalOptions): sb.Tensor
---@field truncated_normal fun(shape: sb.Shape, options?: sb.NormalOptions): sb.Tensor # Within two deviations
---@field integers fun(low: integer, high: integer, shape: sb.Shape, options?: sb.TypedDrawOptions): sb.Tensor
---@field permutation fun(count: integer, options?: sb.TypedDrawOptions): sb.Tensor
---@field dropout fun(x: sb.Tensor, rate: number, options?: sb.DrawOptions): sb.Tensor
---@field set_seed fun(seed: integer)

---@class sb.DrawOptions
---@field stream? string # Under stateless seeding
---@field seed? integer # The op seed, under tensorflow seeding
---@field key? sb.Key # Decides the draw alone
---@field stateless_seed? integer[] # A pair, as in TensorFlow's stateless ops

---@class sb.TypedDrawOptions: sb.DrawOptions, sb.DTypeOption

---@class sb.UniformOptions: sb.TypedDrawOptions
---@field low? sb.Operand # Default: 0
---@field high? sb.Operand # Default: 1

---@class sb.NormalOptions: sb.TypedDrawOptions
---@field mean? sb.Operand # Default: 0
---@field stddev? sb.Operand # Default: 1

-- Layers as functions. Channels come last.

---@alias sb.Convolve fun(x: sb.Tensor, w: sb.Tensor, b?: sb.Tensor, options?: sb.WindowOptions): sb.Tensor
---@alias sb.T sb.Tensor

---@class sb.nn
---@field dense fun(x: sb.Tensor, w: sb.Tensor, b?: sb.Tensor): sb.Tensor
---@field conv1d sb.Convolve
---@field conv2d sb.Convolve
---@field max_pool fun(x: sb.Tensor, options?: sb.PoolOptions): sb.Tensor
---@field average_pool fun(x: sb.Tensor, options?: sb.PoolOptions): sb.Tensor
---@field embedding fun(rows: sb.Tensor, indices: sb.Tensor): sb.Tensor
---@field softmax fun(x: sb.Tensor, options?: sb.AxisOption): sb.Tensor
---@field log_softmax fun(x: sb.Tensor, options?: sb.AxisOption): sb.Tensor
---@field gelu fun(x: sb.Tensor): sb.Tensor # The tanh form
---@field attention fun(q: sb.Tensor, k: sb.Tensor, v: sb.Tensor, options?: sb.AttendOptions): sb.Tensor
---@field layer_norm fun(x: sb.Tensor, gamma: sb.Tensor, beta: sb.Tensor, options?: sb.EpsilonOption): sb.Tensor
---Gives the result, then the new running mean and variance.
---@field batch_norm fun(x: sb.T, gamma: sb.T, beta: sb.T, mean: sb.T, var: sb.T, options?: sb.Norm): sb.T, sb.T, sb.T
---Gives every h, then the last h and c.
---@field lstm fun(x: sb.T, w: sb.T, u: sb.T, b?: sb.T, options?: sb.RecurrenceOptions): sb.T, sb.T, sb.T

---@class sb.WindowOptions
---@field stride? sb.Sizes
---@field dilation? sb.Sizes
---@field padding? "valid"|"same"|"causal"|sb.Sizes

---@class sb.PoolOptions
---@field size? sb.Sizes # Default: 2
---@field stride? sb.Sizes # Default: the size
---@field padding? "valid"|"same"|"causal"|sb.Sizes # Left out of every maximum and average

---@class sb.AttendOptions
---@field causal? boolean
---@field mask? sb.Tensor
---@field scale? number

---@class sb.EpsilonOption
---@field epsilon? number

---@class sb.Norm: sb.EpsilonOption
---@field training? boolean
---@field momentum? number # The batch's share. Default: 0.1

---@class sb.RecurrenceOptions
---@field h0? sb.Tensor
---@field c0? sb.Tensor
---@field reverse? boolean

-- Layers that own their variables

---@class sb.Layer
---@overload fun(x: sb.Tensor, options?: { training?: boolean, mask?: sb.Tensor }): sb.Tensor
---@field parameters fun(self: sb.Layer): sb.Variable[] # What to train
---@field variables fun(self: sb.Layer): sb.Variable[] # With the running statistics, for checkpoints
---@field [string] sb.Variable # Its variables: w, b and so on

---@class sb.layers
---@field dense fun(options: sb.DenseOptions): sb.Layer
---@field conv1d fun(options: sb.ConvolutionOptions): sb.Layer
---@field conv2d fun(options: sb.ConvolutionOptions): sb.Layer
---@field tcn fun(options: sb.TcnOptions): sb.Layer
---@field max_pool fun(options?: sb.PoolOptions): sb.Layer
---@field average_pool fun(options?: sb.PoolOptions): sb.Layer
---@field embedding fun(options: sb.EmbeddingOptions): sb.Layer
---@field lstm fun(options: sb.LstmOptions): sb.Layer
---@field attention fun(options?: sb.AttentionOptions): sb.Layer
---@field layer_norm fun(options?: sb.LayerNormOptions): sb.Layer
---@field batch_norm fun(options?: sb.BatchNormOptions): sb.Layer
---@field dropout fun(options?: sb.DropoutOptions): sb.Layer
---@field flatten fun(): sb.Layer
---@field sequential fun(stages: (sb.Layer|function)[]): sb.Layer
---@field compose fun(layers: sb.Layer[], forward: fun(x: sb.Tensor, call: table): sb.Tensor): sb.Layer

---@class sb.NameOption
---@field name? string

---@class sb.LayerOptions: sb.NameOption, sb.DTypeOption
---@field inputs? integer # The size of the input's last axis. Without it the variables are made at the first call

---@class sb.InitializedOptions: sb.LayerOptions
---@field initializer? "glorot"|"he"|"normal"|"zeros"|function

---@class sb.AffineOptions: sb.InitializedOptions
---@field bias? boolean
---@field activation? "relu"|"tanh"|"sigmoid"|"gelu"|"softmax"|function

---@class sb.DenseOptions: sb.AffineOptions
---@field units integer

---@class sb.ConvolutionOptions: sb.AffineOptions, sb.WindowOptions
---@field filters integer
---@field size? sb.Sizes # Default: 3

---@class sb.TcnOptions: sb.LayerOptions
---@field filters integer
---@field size? integer # Default: 3
---@field dilations? integer[] # Default: { 1, 2, 4 }
---@field dropout? number

---@class sb.EmbeddingOptions: sb.InitializedOptions
---@field units integer

---@class sb.LstmOptions: sb.InitializedOptions
---@field units integer
---@field bidirectional? boolean
---@field sequences? boolean # False keeps the last state only

---@class sb.AttentionOptions: sb.InitializedOptions
---@field heads? integer
---@field causal? boolean

---@class sb.LayerNormOptions: sb.LayerOptions, sb.EpsilonOption

---@class sb.BatchNormOptions: sb.LayerNormOptions
---@field momentum? number # The batch's share. Default: 0.1

---@class sb.DropoutOptions: sb.NameOption
---@field rate? number # Default: 0.5

-- Losses

---@class sb.losses
---@field mse fun(prediction: sb.Tensor, target: sb.Tensor, options?: sb.LossOptions): sb.Tensor
---@field binary_cross_entropy fun(prediction: sb.Tensor, target: sb.Tensor, options?: sb.BinaryLossOptions): sb.Tensor
---@field softmax_cross_entropy fun(logits: sb.Tensor, labels: sb.Tensor, options?: sb.LossOptions): sb.Tensor
---@field reduce fun(losses: sb.Tensor, options?: sb.LossOptions): sb.Tensor

---@class sb.LossOptions
---@field weights? sb.Tensor # Lined up from the first axis
---@field mask? sb.Tensor
---@field reduction? "mean"|"mean_over_all"|"sum"|"none"

---@class sb.BinaryLossOptions: sb.LossOptions, sb.EpsilonOption
---@field from_logits? boolean

-- Optimizers

---@alias sb.Schedule fun(updates: sb.Tensor): sb.Operand

---@class sb.Optimizer
---@field apply fun(self: sb.Optimizer, gradients: sb.Tensor[]) # In the order of parameters()
---@field parameters fun(self: sb.Optimizer): sb.Variable[]
---@field variables fun(self: sb.Optimizer): sb.Variable[] # All of its state, for checkpoints
---@field skip? fun(self: sb.Optimizer) # Counts a step that makes no update
---@field iterations? sb.Variable

---@class sb.LossScaler: sb.Optimizer
---@field apply fun(self: sb.LossScaler, gradients: sb.Tensor[]): sb.Tensor # Whether the gradients were finite
---@field scale fun(self: sb.LossScaler, loss: sb.Tensor): sb.Tensor
---@field loss_scale sb.Variable

---@class sb.optim
---@field sgd fun(variables: sb.Variable[], options?: sb.SgdOptions): sb.Optimizer
---@field adam fun(variables: sb.Variable[], options?: sb.AdamOptions): sb.Optimizer
---@field adamw fun(variables: sb.Variable[], options?: sb.AdamOptions): sb.Optimizer
---@field radam fun(variables: sb.Variable[], options?: sb.RAdamOptions): sb.Optimizer
---@field lookahead fun(inner: sb.Optimizer, options?: sb.LookaheadOptions): sb.Optimizer
---@field multi fun(optimizers: sb.Optimizer[], options?: sb.OptimizerOptions): sb.Optimizer
---@field loss_scale fun(inner: sb.Optimizer, options?: sb.LossScaleOptions): sb.LossScaler
---@field clip_by_norm fun(gradients: sb.Tensor[], limit: number): sb.Tensor[]
---@field clip_by_global_norm fun(gradients: sb.Tensor[], limit: number): sb.Tensor[], sb.Tensor # And the norm
---@field cosine_decay fun(options: sb.CosineOptions): sb.Schedule
---@field exponential_decay fun(options: sb.ExponentialOptions): sb.Schedule

---@class sb.OptimizerOptions: sb.NameOption
---@field clipnorm? number # Each gradient by itself
---@field global_clipnorm? number

---@class sb.UpdateOptions: sb.OptimizerOptions
---@field lr? number|sb.Tensor|sb.Schedule
---@field weight_decay? number
---@field style? "torch"|"keras"

---@class sb.SgdOptions: sb.UpdateOptions
---@field momentum? number
---@field nesterov? boolean

---@class sb.AdamOptions: sb.UpdateOptions, sb.EpsilonOption
---@field beta1? number
---@field beta2? number

---@class sb.RAdamOptions: sb.AdamOptions
---@field threshold? number
---@field precision? "float64"|"float32"

---@class sb.LookaheadOptions: sb.OptimizerOptions
---@field sync_period? integer
---@field slow_step_size? number
---@field inner_clipping? boolean
---@field counter_dtype? "int64"|"int32"

---@class sb.LossScaleOptions: sb.NameOption
---@field initial_scale? number
---@field growth_steps? integer
---@field count_skipped? boolean

---@class sb.CosineOptions
---@field lr number
---@field steps integer
---@field warmup? integer
---@field final? number

---@class sb.ExponentialOptions
---@field lr number
---@field rate number
---@field steps? integer
---@field staircase? boolean

-- Data

---@class sb.data
---@field dataset fun(...: sb.Tensor): sb.Dataset # Yields the rows of its tensors together
---@field csv fun(path: string, options?: sb.CsvOptions): sb.Tensor, string[] # And the columns' names
---@field npy fun(path: string, options?: sb.DTypeOption): sb.Tensor

---@class sb.Dataset
---@field shuffle fun(self: sb.Dataset, options?: sb.ShuffleOptions): sb.Dataset
---@field batch fun(self: sb.Dataset, size: integer, options?: sb.BatchOptions): sb.Dataset
---@field repeated fun(self: sb.Dataset, count?: integer): sb.Dataset # Without a count, for ever
---@field map fun(self: sb.Dataset, transform: function): sb.Dataset
---@field cache fun(self: sb.Dataset): sb.Dataset # Replays the first epoch, with its order and its draws
---@field shard fun(self: sb.Dataset, count: integer, index: integer): sb.Dataset
---@field workers fun(self: sb.Dataset, count: integer, make_pipeline: function): sb.Dataset
---@field size fun(self: sb.Dataset): integer # Elements in an epoch; math.huge if endless
---@field each fun(self: sb.Dataset, epoch?: integer): (fun(): ...: sb.Tensor) # One epoch, for a `for` loop
---@field loader fun(self: sb.Dataset, options?: sb.NameOption): sb.Loader

---@class sb.Loader
---@overload fun(): ...: sb.Tensor
---@field next fun(self: sb.Loader): ...: sb.Tensor # An element, or nothing once at the end of each epoch
---@field variables fun(self: sb.Loader): sb.Variable[] # Its position, for checkpoints

---@class sb.ShuffleOptions
---@field key? sb.Key
---@field reshuffle? boolean # False keeps one order, which counts as deliberate

---@class sb.BatchOptions
---@field drop_remainder? boolean

---@class sb.CsvOptions: sb.DTypeOption
---@field columns? (string|integer)[]
---@field column? string|integer
---@field missing? "error"|"drop"|"nan"|number
---@field categories? table<string|integer, string[]> # A column's words, read as 0, 1 and so on
---@field delimiter? string
---@field decimal? "."|","
---@field header? boolean
---@field skip? integer
---@field skip_footer? integer
