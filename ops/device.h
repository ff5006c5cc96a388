// Where ops run. A device takes tensors from anywhere, moves them once, and leaves its results in its own memory.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ops/op.h"
#include "rng/draw.h"

namespace samebits::ops {

enum class Numerics : std::uint8_t { native, reproducible };

// The device is absent, fails its self-test, or its driver reports an error. Never the script's fault.
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Elementwise ops with one result shape, to run in one pass with the same bits as one by one.
struct Fusion {
  struct Step {
    Call call;
    std::vector<int> operands;  // below inputs.size(): that input; otherwise the step at that offset past them
    DType dtype = DType::float32;
  };
  Shape shape;
  std::vector<Type> inputs;  // each broadcasts to `shape`
  std::vector<Step> steps;
  std::vector<int> outputs;  // indices into `steps`
};

constexpr std::size_t kMaxFusionSteps = 24;
constexpr std::size_t kMaxFusionInputs = 12;
constexpr std::size_t kMaxFusionOutputs = 6;

// Work that a device has prepared for operands of fixed types.
using Kernel = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

// A user's OpenCL C kernel that stands in for a built-in one.
struct CustomKernel {
  const Op* op = nullptr;
  DType dtype = DType::float32;
  std::string source;
  std::string entry;            // empty when the source has one kernel
  std::int64_t local_size = 0;  // 0: the default of the op's calling convention
};

struct DeviceInfo {
  std::string id;  // "cpu", "opencl:0", ...
  std::string name;
  std::string platform;
  std::string version;
  std::string kind;  // "cpu", "gpu" or "accelerator"
  int compute_units = 0;
};

class Device {
 public:
  virtual ~Device() = default;
  virtual const DeviceInfo& info() const = 0;

  // `dtype` is that of the data operands: the branches of `where`, the source of `cast`, else the first operand.
  virtual bool supports(const Op& op, DType dtype) const = 0;
  // Whether the op may be a step of a Fusion whose other steps may too.
  virtual bool can_fuse(const Call& call, DType dtype) const = 0;
  // Whether scheduling could change this call's bits: it uses atomics, or a kernel that is not ours.
  virtual bool unordered(const Call& call, std::span<const Tensor> inputs) const = 0;
  virtual bool is_custom(const Op& op, DType dtype) const = 0;
  // How many terms one work-group of a custom sum adds, in an order of its own. 0 where the sum is ours.
  virtual std::int64_t custom_sum_block(DType /*dtype*/) const { return 0; }

  // `result` is what the op's `infer` gave. Throws Error for an index out of range.
  virtual Tensor run(const Call& call, std::span<const Tensor> inputs, const Type& result) = 0;
  virtual Kernel prepare(const Fusion& fusion) = 0;
  // Unit uniforms and normals as float32 or float64; integers and permutations as int32 or int64.
  virtual Tensor draw(const rng::Draw& draw, const Shape& shape) = 0;

  // Throws Error with the compiler's log when the source does not build, or when the device takes no such kernel.
  virtual void install(const CustomKernel& kernel) = 0;
};

// The dtype that `supports` is asked about.
DType data_dtype(const Op& op, std::span<const Type> inputs);

// The CPU, then each OpenCL device. This loads the drivers, which do not survive a fork without an exec.
std::vector<DeviceInfo> list_devices();

// `id` is "cpu", "opencl" or "opencl:N"; `threads` applies to the CPU. Throws DeviceError.
std::unique_ptr<Device> open_device(std::string_view id, Numerics numerics, int threads);

}  // namespace samebits::ops
