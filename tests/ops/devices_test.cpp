// Reproducible numerics give the same bits everywhere, and native ones stay within the oracle's bounds.
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <set>

#include "ops/cpu/loops.h"
#include "tests/ops/support.h"
#include "tests/simd_targets.h"

namespace samebits::ops::test {
namespace {

using rng::Distribution;

std::vector<rng::Draw> draws(std::int64_t count) {
  std::vector<rng::Draw> all;
  for (const rng::Policy policy : {rng::Policy::stateless, rng::Policy::tensorflow}) {
    for (const bool wide : {false, true}) {
      for (int kind = 0; kind <= static_cast<int>(Distribution::permutation); ++kind) {
        // A quarter of the words is rejected for this range, and the counter carries into its second word.
        const std::int64_t quarter = std::int64_t{1} << (wide ? 62 : 30);
        all.push_back({static_cast<Distribution>(kind), policy, wide, count, -2 * quarter, quarter, rng::make_key(kind),
                       0xfffffffd});
      }
    }
  }
  return all;
}

// Broadcasts, narrow types, a mask, a value that is read long after it is made, and three outputs.
Fusion fusion_of(DType dtype, std::int64_t rows) {
  const auto step = [](std::string_view name, std::vector<int> operands, DType result) {
    return Fusion::Step{{&op(name), {.dtype = result}}, std::move(operands), result};
  };
  return {
      .shape = {rows, 7},
      .inputs = {{dtype, {rows, 7}}, {dtype, {7}}, {dtype, {rows, 1}}, {dtype, {}}},
      .steps = {step("multiply", {0, 1}, dtype), step("add", {4, 2}, dtype), step("tanh", {5}, dtype),
                step("less", {6, 3}, DType::boolean), step("divide", {6, 1}, dtype), step("where", {7, 8, 4}, dtype),
                step("cast", {9}, DType::float16), step("multiply", {10, 10}, DType::float16)},
      .outputs = {1, 3, 7}};
}

void expect_fusion_is_exact(Device& device, DType dtype, std::int64_t rows) {
  const Fusion fusion = fusion_of(dtype, rows);
  std::vector<Tensor> made;
  for (const Type& input : fusion.inputs) made.push_back(normals(input.shape, static_cast<int>(made.size()), dtype));
  const std::vector<Tensor> outputs = device.prepare(fusion)(made);
  for (const Fusion::Step& step : fusion.steps) {
    std::vector<Tensor> operands;
    for (const int operand : step.operands) operands.push_back(made[operand]);
    made.push_back(evaluate(device, step.call, operands));
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_TRUE(same_bits(outputs[i], made[fusion.inputs.size() + fusion.outputs[i]]))
        << name(dtype) << " output " << i;
  }
}

// It has no float64, and its fma and fmod flush subnormal results to zero.
bool is_beyond_rusticl(const Example& example) {
  const Tensor result = evaluate(cpu(), example.call, example.inputs);
  const std::set<std::string_view> flushing = {"log1p", "mod", "sin", "tanh"};
  const auto subnormal = [](double value) { return std::fpclassify(static_cast<float>(value)) == FP_SUBNORMAL; };
  return result.dtype() == DType::float64 ||
         (flushing.contains(example.call.op->name) && std::ranges::any_of(values(result), subnormal));
}

// The reference runs on the best SIMD target, and `device` on `targets`, where 0 means the best too.
void expect_reference_bits(Device& device, bool small, std::int64_t targets = 0, bool whole = true) {
  const auto expect_same = [&](const std::function<Tensor(Device&)>& compute, const std::string& label) {
    const Tensor expected = compute(cpu());
    hwy::SetSupportedTargetsForTest(targets);
    EXPECT_TRUE(same_bits(compute(device), expected)) << label;
    hwy::SetSupportedTargetsForTest(0);
  };
  const auto offered = [&](DType dtype) { return whole || dtype != DType::float64; };
  for (const DType dtype : kAllDtypes) {
    if (!offered(dtype)) continue;
    for (const Example& example : examples(dtype, small)) {
      if (!whole && is_beyond_rusticl(example)) continue;
      expect_same([&](Device& on) { return evaluate(on, example.call, example.inputs); }, example.label());
    }
    if (!is_float(dtype)) continue;
    hwy::SetSupportedTargetsForTest(targets);
    for (const std::int64_t rows : {0, small ? 3 : 9001}) expect_fusion_is_exact(device, dtype, rows);
    hwy::SetSupportedTargetsForTest(0);
  }
  for (const rng::Draw& draw : draws(small ? 23 : 70001)) {
    if (draw.wide && !whole) continue;
    expect_same([&](Device& on) { return on.draw(draw, {draw.count}); }, std::string(name(draw.distribution)));
  }
}

void expect_rounding_only(Device& device, bool small, std::initializer_list<DType> dtypes) {
  for (const DType dtype : dtypes) {
    for (const Example& example : examples(dtype, small)) {
      const Verdict verdict =
          judge(device, example.call, example.inputs, evaluate(device, example.call, example.inputs));
      EXPECT_EQ(verdict.accuracy, Accuracy::rounding)
          << example.label() << " at " << verdict.index << ": " << verdict.value << " for " << verdict.expected;
    }
  }
  expect_fusion_is_exact(device, DType::float32, 3);
}

TEST(Examples, CoverEveryOp) {
  std::set<const Op*> covered;
  for (const Example& example : examples(DType::float32, true)) covered.insert(example.call.op);
  EXPECT_EQ(covered.size(), all_ops().size());
}

TEST(SameBits, OnThreeThreads) { expect_reference_bits(*open_device("cpu", Numerics::reproducible, 3), false); }

// Otherwise the tests of every target would compare one kernel with itself.
TEST(SimdTargets, EachRunsCodeOfItsOwn) {
  std::set<const ops::cpu::Loops*> seen;
  samebits::test::on_every_simd_target([&] { EXPECT_TRUE(seen.insert(&ops::cpu::loops()).second); });
#if HWY_ARCH_X86
  EXPECT_NE(hwy::SupportedAndGeneratedTargets().back() & (HWY_SCALAR | HWY_EMU128), 0);
#endif
}

TEST(SameBits, OnEverySimdTarget) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    expect_reference_bits(cpu(), false, target);
  }
}

TEST(SameBits, OnPocl) { expect_reference_bits(*open_device(pocl(), Numerics::reproducible, 1), false); }
TEST(SameBits, OnRusticl) { expect_reference_bits(*open_device(rusticl(), Numerics::reproducible, 1), true, 0, false); }
TEST(SameBits, OnOclgrind) { expect_reference_bits(*open_device(oclgrind(), Numerics::reproducible, 1), true); }

TEST(SameBits, ForARowInAnyBatch) {
  const Tensor batch = normals({37, 4500}, 1);
  const Tensor weights = normals({4500, 21}, 2);
  const Tensor at = tensor({29}, DType::int32);
  for (const std::string& id : {std::string("cpu"), pocl()}) {
    const auto device = open_device(id, Numerics::reproducible, 2);
    const auto row_of = [&](const Tensor& x) { return run(*device, "gather", {x, at}); };
    EXPECT_TRUE(
        same_bits(row_of(run(*device, "matmul", {batch, weights})), run(*device, "matmul", {row_of(batch), weights})));
    const Tensor alone = run(*device, "sum", {row_of(batch)}, {.axes = {1}});
    EXPECT_TRUE(same_bits(row_of(run(*device, "sum", {batch}, {.axes = {1}})), alone));
    EXPECT_TRUE(same_bits(row_of(run(*device, "sum", {run(*device, "transpose", {batch})}, {.axes = {0}})), alone));
  }
}

TEST(Native, OnlyRoundsOnTheCpu) {
  for (const Numerics numerics : {Numerics::native, Numerics::reproducible}) {
    expect_rounding_only(*open_device("cpu", numerics, 3), false,
                         {DType::float16, DType::bfloat16, DType::float32, DType::float64, DType::int64});
  }
}

// CLBlast takes long to compile for each precision and platform, so float64 and Oclgrind are tried once, together.
TEST(Native, OnlyRoundsOnPocl) {
  expect_rounding_only(*open_device(pocl(), Numerics::native, 1), false,
                       {DType::float16, DType::float32, DType::int32});
}

TEST(Native, OnlyRoundsOnOclgrind) {
  expect_rounding_only(*open_device(oclgrind(), Numerics::native, 1), true, {DType::float64});
}

TEST(Native, LargeSumsAndScattersDependOnTheThreadCount) {
  const std::vector<Example> large = {
      {{&op("sum"), {.axes = {0}}}, {normals({100003, 8}, 1)}},
      {{&op("scatter_add")}, {normals({8}, 2), indices({100003}, 8, 3), normals({100003}, 4)}}};
  for (const Example& example : large) {
    const auto on = [&](int threads) {
      return evaluate(*open_device("cpu", Numerics::native, threads), example.call, example.inputs);
    };
    EXPECT_TRUE(same_bits(on(2), on(2))) << example.label();
    EXPECT_FALSE(same_bits(on(1), on(2))) << example.label();
    EXPECT_TRUE(open_device(pocl(), Numerics::native, 1)->unordered(example.call, example.inputs));
    EXPECT_FALSE(open_device(pocl(), Numerics::reproducible, 1)->unordered(example.call, example.inputs));
  }
}

TEST(Opencl, ReportsAnIndexOutOfRange) {
  const auto device = open_device(pocl(), Numerics::native, 1);
  const Tensor beyond = run(*device, "add", {tensor({1, 2}, DType::int32), tensor({1}, DType::int32)});
  EXPECT_EQ(error_of([&] {
              run(*device, "gather", {normals({3, 2}, 1), beyond});
            }),
            "gather: index 3 is out of range for the 3 rows of shape [3, 2]; indices count from 0");
}

TEST(Opencl, TakesTensorsFromAnotherDevice) {
  const Tensor there = run(*open_device(oclgrind(), Numerics::native, 1), "negative", {tensor({1, 2})});
  EXPECT_EQ(values(run(*open_device(pocl(), Numerics::native, 1), "add", {there, tensor({5})})),
            (std::vector<double>{4, 3}));
}

TEST(Opencl, RefusesDevicesThatAreNotThere) {
  for (const char* id : {"opencl:99", "opencl:", "opencl:-1", "cuda"})
    EXPECT_THROW(open_device(id, Numerics::native, 1), DeviceError) << id;
}

// The fault is planted: Oclgrind is told to compile sqrt as another function.
TEST(Opencl, SelfTestRefusesInexactArithmetic) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto open_with_bad_sqrt = [] {
    setenv("OCLGRIND_BUILD_OPTIONS", "-Dsqrt=cbrt", 1);
    try {
      open_device(oclgrind(), Numerics::reproducible, 1);
    } catch (const DeviceError& error) {
      std::fputs(error.what(), stderr);
      std::_Exit(3);
    }
  };
  EXPECT_EXIT(open_with_bad_sqrt(), testing::ExitedWithCode(3), "square root is not correctly rounded");
}

}  // namespace
}  // namespace samebits::ops::test
