#include "benchmarks/baselines.h"

#define R123_USE_SSE 0
#include <Random123/philox.h>
#include <cblas.h>
#include <clblast.h>

#include <algorithm>
#include <cmath>

#include "ops/host.h"
#include "ops/opencl/runtime.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "benchmarks/baselines.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace samebits::benchmarks::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Eight vectors of the widest kind, which hide the latency of an addition on any current CPU.
float unrolled_sum(const float* x, std::int64_t count) {
  const hn::ScalableTag<float> d;
  constexpr std::int64_t kLanes = hn::MaxLanes(d);
  constexpr std::int64_t kWays = 8;
  hn::Vec<decltype(d)> totals[kWays];
  for (auto& total : totals) total = hn::Zero(d);
  std::int64_t i = 0;
  for (; i + kWays * kLanes <= count; i += kWays * kLanes) {
#pragma GCC unroll 8
    for (std::int64_t way = 0; way < kWays; ++way)
      totals[way] = hn::Add(totals[way], hn::LoadU(d, x + i + way * kLanes));
  }
  for (std::int64_t way = 1; way < kWays; ++way) totals[0] = hn::Add(totals[0], totals[way]);
  float total = hn::GetLane(hn::SumOfLanes(d, totals[0]));
  for (; i < count; ++i) total += x[i];
  return total;
}

}  // namespace
}  // namespace samebits::benchmarks::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::benchmarks {
namespace {

HWY_EXPORT(unrolled_sum);

// `fill` writes `count` results, which are aligned as a tensor's are.
template <class Fill>
Work filling(std::int64_t count, Fill fill) {
  return [out = ops::Blank({ops::DType::float32, {count}}), count, fill] {
    fill(out.as<float>());
    return std::span<const float>(out.as<float>(), count);
  };
}

// One for the process, since CLBlast compiles for each context. It outlives the driver's own clean-up.
ops::opencl::Runtime& runtime_of(const std::string& device) {
  static auto* const runtime = [&] {
    const std::vector<ops::opencl::Found> all = ops::opencl::find_devices();
    return new ops::opencl::Runtime(
        *std::find_if(all.begin(), all.end(), [&](const auto& found) { return found.info.id == device; }));
  }();
  return *runtime;
}

// `enqueue` takes the buffer for the results and the queue.
template <class Enqueue>
Work on_device(ops::opencl::Runtime& runtime, std::int64_t count, Enqueue enqueue) {
  return filling(count, [&runtime, results = runtime.zeros({ops::DType::float32, {count}}), count,
                         enqueue](float* out) {
    cl_command_queue queue = runtime.queue();
    cl_mem memory = runtime.memory_of(results);
    ops::opencl::check(static_cast<cl_int>(enqueue(memory, &queue)), "CLBlast");
    ops::opencl::check(clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, count * sizeof(float), out, 0, nullptr, nullptr),
                       "clEnqueueReadBuffer");
  });
}

}  // namespace

Work random123_uniform(const rng::Draw& draw) {
  return filling(draw.count, [stream = draw.stream, blocks = draw.count / 4](float* out) {
    const auto low = [](std::uint64_t x) { return static_cast<std::uint32_t>(x); };
    const philox4x32_key_t key = {{low(stream.key), low(stream.key >> 32)}};
    for (std::int64_t i = 0; i < blocks; ++i) {
      const philox4x32_ctr_t counter = {{low(i), 0, low(stream.high), low(stream.high >> 32)}};
      const philox4x32_ctr_t words = philox4x32(counter, key);
      for (int j = 0; j < 4; ++j) out[4 * i + j] = static_cast<float>(words.v[j] >> 8) * 0x1p-24F;
    }
  });
}

Work vector_sum(const ops::Tensor& x) {
  return filling(1, [x, terms = ops::values_of<float>(x), count = x.size()](float* out) {
    *out = HWY_DYNAMIC_DISPATCH(unrolled_sum)(terms, count);
  });
}

Work libm_maths(Function function, const ops::Tensor& x) {
  return filling(x.size(), [x, compute = function == Function::exp ? ::expf : ::tanhf](float* out) {
    const float* in = ops::values_of<float>(x);
    std::transform(in, in + x.size(), out, compute);
  });
}

Work xtensor_maths([[maybe_unused]] Function function, [[maybe_unused]] const ops::Tensor& x) {
#if HWY_ARCH_X86_64
  if (const std::int64_t targets = hwy::SupportedTargets(); (targets & (HWY_AVX3 | HWY_AVX2)) != 0) {
    return filling(x.size(), [=, compute = (targets & HWY_AVX3) != 0 ? xtensor_avx512 : xtensor_avx2](float* out) {
      compute(function, ops::values_of<float>(x), x.size(), out);
    });
  }
#endif
  throw std::runtime_error("xtensor's maths is built only for AVX-512 and AVX2");
}

Work openblas_product(const ops::Product& product, const ops::Tensor& a, const ops::Tensor& b, int threads) {
  openblas_set_num_threads(threads);
  return filling(product.m * product.n, [p = product, a, b](float* out) {
    const auto flag = [](const ops::MatrixStrides& strides) { return strides.column == 1 ? CblasNoTrans : CblasTrans; };
    if (p.n == 1 && p.a.column == 1) {
      return cblas_sgemv(CblasRowMajor, CblasNoTrans, p.m, p.k, 1, ops::values_of<float>(a), p.k,
                         ops::values_of<float>(b), 1, 0, out, 1);
    }
    cblas_sgemm(CblasRowMajor, flag(p.a), flag(p.b), p.m, p.n, p.k, 1, ops::values_of<float>(a), a.shape().back(),
                ops::values_of<float>(b), b.shape().back(), 0, out, p.n);
  });
}

Work clblast_product(const std::string& device, const ops::Product& product, const ops::Tensor& a,
                     const ops::Tensor& b) {
  ops::opencl::Runtime& runtime = runtime_of(device);
  return on_device(runtime, product.m * product.n, [&runtime, p = product, a, b](cl_mem c, cl_command_queue* queue) {
    return clblast::Gemm<float>(clblast::Layout::kRowMajor, clblast::Transpose::kNo, clblast::Transpose::kNo, p.m, p.n,
                                p.k, 1, runtime.memory_of(a), 0, p.k, runtime.memory_of(b), 0, p.n, 0, c, 0, p.n,
                                queue);
  });
}

Work clblast_sum(const std::string& device, const ops::Tensor& x) {
  ops::opencl::Runtime& runtime = runtime_of(device);
  return on_device(runtime, 1, [&runtime, x](cl_mem total, cl_command_queue* queue) {
    return clblast::Sum<float>(x.size(), total, 0, runtime.memory_of(x), 0, 1, queue);
  });
}

}  // namespace samebits::benchmarks
#endif
