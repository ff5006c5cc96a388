#include "ops/opencl/device.h"

#include <clblast.h>
#include <fmt/format.h>

#include <algorithm>

#include "ops/backend.h"
#include "ops/host.h"
#include "ops/opencl/builtins.h"
#include "ops/opencl/custom.h"
#include "ops/opencl/self_test.h"
#include "rng/fill.h"

namespace samebits::ops::opencl {
namespace {

// What all Devices on one piece of hardware share, so that a process compiles each program once.
struct Hardware {
  explicit Hardware(const Found& found) : runtime(found), builtins(runtime) {}
  Runtime runtime;
  Builtins builtins;
};

// Never destroyed, since a driver may be unloaded before static destructors run.
Hardware& hardware_for(const Found& found) {
  static auto* const opened = new std::map<cl_device_id, Hardware>();
  return opened->try_emplace(found.id, found).first->second;
}

class OpenclDevice final : public Backend {
 public:
  OpenclDevice(Hardware& hardware, Numerics numerics)
      : Backend(numerics), runtime_(hardware.runtime), builtins_(hardware.builtins) {}

  // A driver that is still compiling when the process exits may crash.
  ~OpenclDevice() override { clFinish(runtime_.queue()); }

  const DeviceInfo& info() const override { return runtime_.info(); }
  bool supports(const Op& /*op*/, DType dtype) const override {
    return dtype != DType::float64 || builtins_.has_float64();
  }
  bool is_custom(const Op& op, DType dtype) const override { return customs_.contains({&op, dtype}); }

  bool can_fuse(const Call& call, DType dtype) const override {
    return call.op->kind == Kind::elementwise && !is_custom(*call.op, dtype);
  }

  std::int64_t custom_sum_block(DType dtype) const override {
    return is_custom(op("sum"), dtype) ? customs_.at({&op("sum"), dtype}).local_size() : 0;
  }

  bool unordered(const Call& call, std::span<const Tensor> inputs) const override {
    if (custom_for(call, inputs) != nullptr) return true;
    if (!call.op->accumulates || call.op->kind == Kind::product || !uses_atomics(inputs[0].dtype())) return false;
    return call.op->kind == Kind::indexing || reduced_length(call.attributes, inputs[0].shape()) >= kLargeAccumulation;
  }

  void install(const CustomKernel& kernel) override {
    Custom custom(runtime_, kernel);
    customs_.erase({kernel.op, kernel.dtype});
    customs_.emplace(std::pair(kernel.op, kernel.dtype), std::move(custom));
  }

  Tensor run(const Call& call, std::span<const Tensor> inputs, const Type& result) override {
    const Custom* custom = custom_for(call, inputs);
    return custom != nullptr ? custom->run(*this, call, inputs, result) : Backend::run(call, inputs, result);
  }

  Tensor draw(const rng::Draw& draw, const Shape& shape) override {
    const Type type = type_of(draw, shape);
    // A shuffle is one chain of swaps, which a device would run on a single work-item.
    if (draw.count == 0 || draw.distribution == rng::Distribution::permutation) {
      Blank out(type);
      rng::fill(draw, 0, draw.count, out.data);
      return std::move(out.tensor);
    }
    Tensor out = runtime_.allocate(type, sizeof(rng::Block));
    const auto low = static_cast<std::uint64_t>(draw.low);
    builtins_.launch_each(
        builtins_.kernel("draw", type.dtype), ceil_divide(draw.count, draw.wide ? 2 : 4), 1,
        {memory(out), draw.stream.key, draw.stream.high, draw.offset, low, static_cast<std::uint64_t>(draw.high) - low,
         static_cast<std::int64_t>(draw.distribution), std::int64_t{draw.policy == rng::Policy::tensorflow}});
    return out;
  }

 private:
  cl_mem memory(const Tensor& tensor) { return runtime_.memory_of(tensor); }
  static std::int64_t element_size(DType dtype) { return static_cast<std::int64_t>(size_of(dtype)); }

  bool uses_atomics(DType dtype) const {
    return numerics() == Numerics::native && is_float(dtype) && builtins_.has_atomics(dtype);
  }

  const Custom* custom_for(const Call& call, std::span<const Tensor> inputs) const {
    if (customs_.empty()) return nullptr;
    std::vector<Type> types;
    for (const Tensor& input : inputs) {
      if (input.size() == 0) return nullptr;
      types.push_back(input.type());
    }
    const auto found = customs_.find({call.op, data_dtype(*call.op, types)});
    return found == customs_.end() ? nullptr : &found->second;
  }

  std::vector<Tensor> map(const Program& program, std::span<const Tensor> inputs) override {
    DType widest = DType::float32;
    const auto widen_to = [&](DType dtype) {
      widest = size_of(dtype) == 8 && widest != DType::float64 ? dtype : widest;
    };
    for (const Program::Instruction& instruction : program.instructions) widen_to(instruction.operands);
    for (const Program::Output& output : program.outputs) widen_to(output.dtype);
    for (const Program::Input& input : program.inputs) widen_to(input.dtype);

    const std::int64_t count = element_count(program.shape);
    std::vector<Argument> arguments = {runtime_.table(encode(program)), count};
    for (const Tensor& input : inputs) arguments.emplace_back(memory(input));
    arguments.resize(2 + kMaxFusionInputs, cl_mem{});
    std::vector<Tensor> outputs;
    for (const Program::Output& output : program.outputs) {
      arguments.emplace_back(memory(outputs.emplace_back(runtime_.allocate({output.dtype, program.shape}))));
    }
    arguments.resize(2 + kMaxFusionInputs + kMaxFusionOutputs, cl_mem{});
    builtins_.launch_items(builtins_.kernel("map", widest), ceil_divide(count, builtins_.block), arguments);
    return outputs;
  }

  Tensor reduce(Reducer reducer, const Tensor& x, Extent extent, const Type& result) override {
    const DType dtype = x.dtype();
    if (reducer == Reducer::argmax) {
      Tensor out = runtime_.allocate(result);
      builtins_.launch_each(builtins_.typed("argmax", dtype), out.size(), extent.length,
                            {memory(x), memory(out), extent.length, extent.inner});
      return out;
    }
    const Extent next{extent.outer, ceil_divide(extent.length, kSumChunk), extent.inner};
    const std::int64_t chunks = next.outer * next.length * next.inner;
    const bool atomic = reducer == Reducer::sum && uses_atomics(dtype) && extent.length >= kLargeAccumulation;
    const bool last = atomic || next.length == 1;
    Tensor out = atomic ? runtime_.zeros(result) : runtime_.allocate(last ? result : Type{dtype, {chunks}});
    const auto code = static_cast<std::int64_t>(reducer);
    if (!runtime_.is_cpu() && extent.inner == 1 && extent.length >= kSumLanes) {
      builtins_.launch_groups(builtins_.typed("reduce_rows", dtype), chunks,
                              {memory(x), memory(out), extent.length, code, std::int64_t{atomic}});
    } else {
      builtins_.launch_each(builtins_.typed("reduce", dtype), chunks, extent.length,
                            {memory(x), memory(out), extent.length, extent.inner, code, std::int64_t{atomic}});
    }
    return last ? out : reduce(reducer, out, next, result);
  }

  Tensor multiply(const Product& p, const Tensor& a, const Tensor& b, const Type& result) override {
    // Our kernel for CPUs reads whole vectors from a row of b, which is worth one pass to transpose it.
    if (runtime_.is_cpu() && p.batch == 1 && p.b.column != 1 && p.m > builtins_.tile_rows) {
      return multiply({1, p.m, p.n, p.k, p.a, {0, p.n, 1}}, a, row_major(b, p.k, p.n, p.b), result);
    }
    Tensor c = runtime_.allocate(result);
    // CLBlast has no integers, and its batched product would be one more program to compile.
    if (numerics() == Numerics::native && is_float(result.dtype) && p.batch == 1) {
      result.dtype == DType::float32 ? gemm<float>(p, a, b, c) : gemm<double>(p, a, b, c);
      return c;
    }
    const std::int64_t tiles = ceil_divide(p.m, builtins_.tile_rows) * ceil_divide(p.n, Builtins::kTileColumns);
    builtins_.launch_groups(builtins_.typed("multiply", result.dtype), p.batch * tiles,
                            {memory(a), p.a.batch, p.a.row, p.a.column, memory(b), p.b.batch, p.b.row, p.b.column,
                             memory(c), p.m, p.n, p.k});
    return c;
  }

  // Each combination of transposes is a kernel of its own in CLBlast, slow to compile, so we transpose beforehand.
  Tensor row_major(const Tensor& x, std::int64_t rows, std::int64_t columns, const MatrixStrides& strides) {
    const Piece piece{&x, 0, 0, collapse({rows, columns}, {strides.row, strides.column}, {columns, 1})};
    return piece.axes.size() == 1 ? x : assemble({&piece, 1}, false, {x.dtype(), {rows, columns}});
  }

  template <class Real>
  void gemm(const Product& p, const Tensor& a, const Tensor& b, const Tensor& c) {
    const Tensor left = row_major(a, p.m, p.k, p.a);
    const Tensor right = row_major(b, p.k, p.n, p.b);
    cl_command_queue queue = runtime_.queue();
    const clblast::StatusCode status =
        clblast::Gemm<Real>(clblast::Layout::kRowMajor, clblast::Transpose::kNo, clblast::Transpose::kNo, p.m, p.n, p.k,
                            1, memory(left), 0, p.k, memory(right), 0, p.n, 0, memory(c), 0, p.n, &queue);
    check(static_cast<cl_int>(status), "CLBlast's Gemm");
  }

  Tensor gather(const Tensor& x, const Tensor& indices, const Type& result) override {
    Tensor out = runtime_.allocate(result);
    const Tensor rows = narrow_indices(indices);
    builtins_.launch_each(builtins_.kernel("gather"), out.size(), 1,
                          {memory(x), memory(rows), memory(out), x.size() / x.shape()[0], element_size(x.dtype())});
    return out;
  }

  Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& updates) override {
    Tensor out = runtime_.allocate(x.type());
    const std::int64_t width = x.size() / x.shape()[0];
    if (uses_atomics(x.dtype())) {
      const Tensor rows = narrow_indices(indices);
      runtime_.copy(x, out);
      builtins_.launch_each(builtins_.typed("scatter_atomically", x.dtype()), updates.size(), 1,
                            {memory(rows), memory(updates), memory(out), width});
      return out;
    }
    const RowGroups groups = group_by_row(indices, x.shape()[0]);
    const Tensor starts = as_tensor(groups.starts);
    const Tensor positions = as_tensor(groups.positions);
    builtins_.launch_each(builtins_.typed("scatter_in_order", x.dtype()), x.size(), 1 + updates.size() / x.size(),
                          {memory(x), memory(starts), memory(positions), memory(updates), memory(out), width});
    return out;
  }

  static Tensor as_tensor(const std::vector<std::int32_t>& values) {
    return Tensor::from_bytes({DType::int32, {std::ssize(values)}}, std::as_bytes(std::span(values)));
  }

  // The indices are on the host already, where their range was checked.
  static Tensor narrow_indices(const Tensor& indices) {
    if (indices.dtype() == DType::int32) return indices;
    return as_tensor({values_of<std::int64_t>(indices), values_of<std::int64_t>(indices) + indices.size()});
  }

  Tensor assemble(std::span<const Piece> pieces, bool padded, const Type& result) override {
    Tensor out = padded ? runtime_.zeros(result) : runtime_.allocate(result);
    for (const Piece& piece : pieces) {
      std::vector<std::int32_t> axes;
      std::int64_t count = 1;
      for (auto axis = piece.axes.rbegin(); axis != piece.axes.rend(); ++axis) {
        for (const std::int64_t word : {axis->length, axis->from, axis->to})
          axes.push_back(static_cast<std::int32_t>(word));
        count *= axis->length;
      }
      builtins_.launch_each(builtins_.kernel("copy"), count, 1,
                            {memory(*piece.source), piece.from, memory(out), piece.to, runtime_.table(axes),
                             std::ssize(piece.axes), element_size(result.dtype)});
    }
    return out;
  }

  Runtime& runtime_;
  Builtins& builtins_;
  std::map<std::pair<const Op*, DType>, Custom> customs_;
};

}  // namespace

std::vector<DeviceInfo> list() {
  std::vector<DeviceInfo> devices;
  for (const Found& found : find_devices()) devices.push_back(found.info);
  return devices;
}

std::unique_ptr<Device> open(std::string_view id, Numerics numerics) {
  const std::vector<Found> devices = find_devices();
  if (devices.empty()) throw DeviceError("there is no OpenCL device; install a driver, such as pocl-opencl-icd");
  const auto found =
      std::find_if(devices.begin(), devices.end(), [&](const Found& device) { return device.info.id == id; });
  if (found == devices.end()) {
    throw DeviceError(fmt::format("there is no device {}; the last one is {}", id, devices.back().info.id));
  }
  auto device = std::make_unique<OpenclDevice>(hardware_for(*found), numerics);
  if (numerics == Numerics::reproducible) require_exact_arithmetic(*device);
  return device;
}

}  // namespace samebits::ops::opencl
