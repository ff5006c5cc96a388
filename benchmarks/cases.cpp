// Our side of each case goes through Device::run or Device::draw, as a scenario's op does, and so pays for dispatch
// and for allocating its result.
#include "benchmarks/cases.h"

#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <thread>
#include <tuple>

#include "benchmarks/baselines.h"
#include "ops/backend.h"
#include "ops/host.h"

namespace samebits::benchmarks {
namespace {

using ops::Numerics;
using ops::Shape;
using ops::Tensor;

constexpr std::int64_t k64k = 1 << 16;
constexpr std::int64_t k1m = 1 << 20;
constexpr std::int64_t k16m = 1 << 24;

// Operands and devices are made when a case first runs, so that a filter skips their cost.
using Setup = std::function<Work()>;
using Job = std::function<Work(ops::Device&)>;

struct Place {
  std::string device = "cpu";
  int threads = 1;
  Numerics numerics = Numerics::reproducible;
};

// Never closed, since a driver may be unloaded before static destructors run.
ops::Device& device_at(const Place& place) {
  static auto* const opened = new std::map<std::tuple<std::string, int, Numerics>, std::unique_ptr<ops::Device>>();
  std::unique_ptr<ops::Device>& device = (*opened)[{place.device, place.threads, place.numerics}];
  if (!device) device = ops::open_device(place.device, place.numerics, place.threads);
  return *device;
}

rng::Draw draw_of(rng::Distribution distribution, std::int64_t count, int seed = 0) {
  return {.distribution = distribution, .count = count, .stream = rng::make_key(seed)};
}

// Kept, so that both sides of a case read the very same memory.
const Tensor& normals(const Shape& shape, int seed = 0) {
  static std::map<std::pair<Shape, int>, Tensor> made;
  Tensor& x = made[{shape, seed}];
  if (!x) x = device_at({}).draw(draw_of(rng::Distribution::normal, ops::element_count(shape), seed), shape);
  return x;
}

template <class Compute>
Work keeping_result(Compute compute) {
  return [compute, result = Tensor()]() mutable {
    result = {};
    result = compute();
    const std::span<const std::byte> bytes = result.bytes();
    return std::span(reinterpret_cast<const float*>(bytes.data()), bytes.size() / sizeof(float));
  };
}

Work running(ops::Device& device, const ops::Call& call, const std::vector<Tensor>& inputs) {
  const ops::Type result = ops::evaluate(device, call, inputs).type();
  return keeping_result([&device, call, inputs, result] { return device.run(call, inputs, result); });
}

Job drawing(rng::Distribution distribution, std::int64_t count) {
  return [draw = draw_of(distribution, count)](ops::Device& device) {
    return keeping_result([&device, draw, shape = Shape{draw.count}] { return device.draw(draw, shape); });
  };
}

Job mapping(std::string_view name, std::int64_t count) {
  return [=](ops::Device& device) { return running(device, {&ops::op(name)}, {normals({count})}); };
}

Job summing(std::int64_t count) {
  return [=](ops::Device& device) { return running(device, {&ops::op("sum"), {.axes = {0}}}, {normals({count})}); };
}

// The gradient of an embedding of 1,024 rows of 64.
Job scattering(std::int64_t count) {
  return [rows = count / 64](ops::Device& device) {
    rng::Draw indices = draw_of(rng::Distribution::integers, rows);
    indices.high = 1024;
    return running(device, {&ops::op("scatter_add")},
                   {normals({1024, 64}), device_at({}).draw(indices, {rows}), normals({rows, 64}, 1)});
  };
}

struct Matmul {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  ops::Attributes flips;

  const Tensor& a() const { return normals(flips.transpose_a ? Shape{k, m} : Shape{m, k}, 1); }
  const Tensor& b() const { return normals(flips.transpose_b ? Shape{n, k} : Shape{k, n}, 2); }
  ops::Product product() const { return ops::product_of(flips, a().shape(), b().shape()); }
  Work operator()(ops::Device& device) const { return running(device, {&ops::op("matmul"), flips}, {a(), b()}); }
};

Matmul square(std::int64_t side) { return {side, side, side}; }

Setup at(const Place& place, const Job& job) {
  return [=] { return job(device_at(place)); };
}

bool differ_by_rounding(std::span<const float> left, std::span<const float> right) {
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [](float a, float b) { return std::fabs(a - b) <= 1e-3F * (1 + std::fabs(a)); });
}

// A case with a `twin` must compute what the twin does, or the ratio of their times would mean nothing.
void add(const std::string& name, const Setup& setup, const Setup& twin = nullptr) {
  const auto measure = [setup, twin, checked = std::make_shared<bool>(!twin)](benchmark::State& state) {
    try {
      const Work work = setup();
      const std::span<const float> results = work();  // untimed: it compiles kernels and uploads operands
      if (!*checked && !differ_by_rounding(results, twin()())) return state.SkipWithError("its twin's results differ");
      *checked = true;
      for ([[maybe_unused]] const auto turn : state) benchmark::DoNotOptimize(work().data());
    } catch (const std::runtime_error& error) {
      state.SkipWithError(error.what());
    }
  };
  benchmark::RegisterBenchmark(name.c_str(), measure)->UseRealTime()->Unit(benchmark::kMicrosecond);
}

void compare(std::string_view name, const Setup& ours, std::string_view label, const Setup& baseline) {
  add(fmt::format("{}/samebits", name), ours);
  add(fmt::format("{}/baseline:{}", name, label), baseline, ours);
}

void compare_with_openblas(std::string_view name, const Matmul& matmul, int threads = 1) {
  compare(name, at({.threads = threads}, matmul), "OpenBLAS",
          [=] { return openblas_product(matmul.product(), matmul.a(), matmul.b(), threads); });
}

void compare_maths(std::string_view name, Function function) {
  const Setup ours = at({}, mapping(name, k64k));
  compare(name, ours, fmt::format("{}f", name), [=] { return libm_maths(function, normals({k64k})); });
  add(
      fmt::format("{}/baseline:xtensor", name), [=] { return xtensor_maths(function, normals({k64k})); }, ours);
}

// The device sees a new matrix in each call, and so keeps no transposed copy. PyTorch's weights are never copied.
void compare_first_use(std::string_view name, const Matmul& matmul) {
  struct Alias : ops::Buffer {
    explicit Alias(Tensor tensor) : source(std::move(tensor)) {}
    std::span<const std::byte> host_bytes() const override { return source.bytes(); }
    Tensor source;
  };
  const Job job = [=](ops::Device& device) {
    return keeping_result([&device, call = ops::Call{&ops::op("matmul")}, a = matmul.a(), b = matmul.b()] {
      return ops::evaluate(device, call, std::vector{Tensor(a.type(), std::make_shared<Alias>(a)), b});
    });
  };
  compare(name, at({}, job), "OpenBLAS", [=] { return openblas_product(matmul.product(), matmul.a(), matmul.b(), 1); });
}

void compare_with_one_thread(std::string_view name, const Job& job) {
  compare(fmt::format("second_thread_{}", name), at({.threads = 2}, job), "one_thread", at({}, job));
}

void add_prices(const std::string& device, std::string_view label, int threads) {
  const auto price = [&](std::string_view op, std::string_view size, const Job& job) {
    const std::string name = fmt::format("price/{}/{}/{}", op, size, label);
    const Setup reproducible = at({device, threads}, job);
    add(name + "/native", at({device, threads, Numerics::native}, job), reproducible);
    add(name + "/reproducible", reproducible);
  };
  for (const std::int64_t side : {128, 512}) price("matmul", std::to_string(side), square(side));
  for (const auto& [size, count] : {std::pair{"64k", k64k}, std::pair{"1m", k1m}}) {
    price("sum", size, summing(count));
    price("scatter_add", size, scattering(count));
    for (const char* name : {"exp", "tanh"}) price(name, size, mapping(name, count));
  }
}

}  // namespace

void register_cpu_cases() {
  compare("philox_uniform", at({}, drawing(rng::Distribution::uniform, k1m)), "Random123",
          [] { return random123_uniform(draw_of(rng::Distribution::uniform, k1m)); });
  compare("sum_64k", at({}, summing(k64k)), "vector_sum", [] { return vector_sum(normals({k64k})); });
  compare("sum_16m", at({}, summing(k16m)), "vector_sum", [] { return vector_sum(normals({k16m})); });
  compare_maths("exp", Function::exp);
  compare_maths("tanh", Function::tanh);
  compare_with_openblas("matmul_512", square(512));
  compare_with_openblas("matmul_1024", square(1024));
  // A batch of 64 through a layer of 1,024 by 1,024, and the two products of its backward pass.
  compare_with_openblas("matmul_skinny", {64, 1024, 1024});
  compare_with_openblas("matmul_input_gradient", {64, 1024, 1024, {.transpose_b = true}});
  compare_with_openblas("matmul_weight_gradient", {1024, 1024, 64, {.transpose_a = true}});
  compare_with_openblas("matmul_one_column", {256, 1, 4096});
  compare_with_openblas("matmul_one_column_small", {512, 1, 512});
  compare_first_use("matmul_one_column_first_use", {256, 1, 4096});
  compare_first_use("matmul_one_column_small_first_use", {512, 1, 512});

  const int threads = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  if (threads > 1) {
    compare_with_openblas("matmul_1024_two_threads", square(1024), 2);
    compare_with_one_thread("matmul_1024", square(1024));
    compare_with_one_thread("tanh_1m", mapping("tanh", k1m));
    compare_with_one_thread("normal_1m", drawing(rng::Distribution::normal, k1m));
    compare_with_one_thread("sum_16m", summing(k16m));
  }
  add_prices("cpu", "cpu", threads);
}

void register_opencl_cases(const std::string& device) {
  const Matmul matmul = square(512);
  compare("opencl_matmul_512", at({device}, matmul), "CLBlast",
          [=] { return clblast_product(device, matmul.product(), matmul.a(), matmul.b()); });
  compare("opencl_sum_1m", at({device}, summing(k1m)), "CLBlast", [=] { return clblast_sum(device, normals({k1m})); });
  add_prices(device, "opencl", 1);
}

}  // namespace samebits::benchmarks
