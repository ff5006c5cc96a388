#include <fmt/format.h>
#include <hwy/targets.h>
#if __has_include(<malloc.h>)
#include <malloc.h>
#endif

#include <fstream>
#include <thread>
#include <tuple>

#include "ops/cpu/arithmetic.h"
#include "ops/cpu/kernels.h"
#include "ops/cpu/thread_pool.h"
#include "ops/cpu/transposed_weights.h"
#include "ops/host.h"
#include "rng/fill.h"

namespace samebits::ops::cpu {
namespace {

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

// By default glibc hands large blocks back to the system, and then each step pays for fresh pages again.
void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
#endif
}

class CpuDevice final : public Backend {
 public:
  CpuDevice(Numerics numerics, int threads) : Backend(numerics), workers_(threads) { keep_freed_memory(); }

  const DeviceInfo& info() const override {
    static const DeviceInfo info = [] {
      const std::int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
      return DeviceInfo{.id = "cpu",
                        .name = processor_name(),
                        .platform = "host",
                        .version = hwy::TargetName(targets & -targets),
                        .kind = "cpu",
                        .compute_units = static_cast<int>(std::thread::hardware_concurrency())};
    }();
    return info;
  }

  bool supports(const Op& /*op*/, DType /*dtype*/) const override { return true; }
  bool can_fuse(const Call& call, DType /*dtype*/) const override { return call.op->kind == Kind::elementwise; }
  bool unordered(const Call& /*call*/, std::span<const Tensor> /*inputs*/) const override { return false; }
  bool is_custom(const Op& /*op*/, DType /*dtype*/) const override { return false; }
  Tensor draw(const rng::Draw& draw, const Shape& shape) override { return cpu::draw(workers_, draw, shape); }

  void install(const CustomKernel& kernel) override {
    throw Error(fmt::format("{}: a custom kernel needs an OpenCL device, not the CPU", kernel.op->name));
  }

 private:
  std::vector<Tensor> map(const Program& program, std::span<const Tensor> inputs) override {
    return cpu::map(workers_, program, inputs);
  }
  Tensor reduce(Reducer reducer, const Tensor& x, Extent extent, const Type& result) override {
    return cpu::reduce(workers_, numerics(), reducer, x, extent, result);
  }
  Tensor multiply(const Product& product, const Tensor& a, const Tensor& b, const Type& result) override {
    Product p = product;
    Tensor left = a;
    Tensor right = b;
    if (p.batch == 1 && is_float(result.dtype) && p.n == 1 && p.m >= kManyResults && p.a.column == 1) {
      if (const Tensor kept = transposed_.find(a, p.m, p.k))
        std::tie(left, p.a) = std::pair(kept, MatrixStrides{0, 1, p.m});
    } else if (p.batch == 1 && is_float(result.dtype) && p.m == 1 && p.n >= kManyResults && p.b.row == 1) {
      if (const Tensor kept = transposed_.find(b, p.n, p.k))
        std::tie(right, p.b) = std::pair(kept, MatrixStrides{0, p.n, 1});
    }
    Blank out(result);
    cpu::multiply(workers_, result.dtype, p, {.a = left.bytes().data(), .b = right.bytes().data(), .c = out.data});
    return std::move(out.tensor);
  }
  Tensor gather(const Tensor& x, const Tensor& indices, const Type& result) override {
    return cpu::gather(workers_, x, indices, result);
  }
  Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& updates) override {
    return cpu::scatter_add(workers_, numerics(), x, indices, updates);
  }
  Tensor assemble(std::span<const Piece> pieces, bool padded, const Type& result) override {
    return cpu::assemble(workers_, pieces, padded, result);
  }

  static constexpr std::int64_t kManyResults = 64;  // enough chains to keep the vector units busy

  ThreadPool workers_;
  TransposedWeights transposed_;
};

}  // namespace

Tensor draw(Workers& workers, const rng::Draw& draw, const Shape& shape) {
  Blank out(type_of(draw, shape));
  const auto fill = [&](std::int64_t begin, std::int64_t end) {
    rng::fill(draw, begin, end - begin, out.data + begin * size_of(out.tensor.dtype()));
  };
  if (draw.distribution == rng::Distribution::permutation) {
    fill(0, draw.count);
  } else {
    workers.split(draw.count, 8, fill);
  }
  return std::move(out.tensor);
}

std::unique_ptr<Device> open(Numerics numerics, int threads) { return std::make_unique<CpuDevice>(numerics, threads); }

}  // namespace samebits::ops::cpu
