// What ops compute, against answers worked out by other means. devices_test.cpp carries them over to other devices.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <bit>
#include <cmath>

#include "ops/host.h"
#include "tests/ops/support.h"
#include "tests/simd_targets.h"

namespace samebits::ops::test {
namespace {

using Values = std::vector<double>;
constexpr double kInf = INFINITY;
constexpr double kNan = NAN;

struct Answer {
  std::string_view op;
  std::vector<Values> operands;
  Values expected;
};

void expect_answers(DType dtype, const std::vector<Answer>& answers) {
  for (const Answer& answer : answers) {
    std::vector<Tensor> inputs;
    for (const Values& operand : answer.operands) inputs.push_back(tensor(operand, dtype));
    const Tensor result = run(cpu(), answer.op, inputs, {.axes = {0}, .keepdims = true});
    EXPECT_TRUE(same_bits(result, tensor(answer.expected, result.dtype()))) << answer.op << " on " << name(dtype);
  }
}

TEST(Answers, Floats) {
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    expect_answers(
        dtype, {
                   {"negative", {{0, 2}}, {-0.0, -2}},
                   {"abs", {{-0.0, -2}}, {0, 2}},
                   {"sign", {{-3, -0.0, 5, kNan}}, {-1, 0, 1, kNan}},
                   {"floor", {{-0.5, 1.5, -0.0}}, {-1, 1, -0.0}},
                   {"relu", {{-1, -0.0, 2, kNan}}, {0, 0, 2, kNan}},
                   {"sqrt", {{9, -0.0, -1}}, {3, -0.0, kNan}},
                   {"subtract", {{5, kInf}, {2, kInf}}, {3, kNan}},
                   {"divide", {{1, -1, 0}, {4, 0, 0}}, {0.25, -kInf, kNan}},
                   {"maximum", {{1, kNan, 2, 0, -0.0, -0.0}, {2, 1, kNan, -0.0, 0, -0.0}}, {2, kNan, kNan, 0, 0, -0.0}},
                   {"minimum", {{1, kNan, 2, 0, -0.0, 0}, {2, 1, kNan, -0.0, 0, 0}}, {1, kNan, kNan, -0.0, -0.0, 0}},
                   {"mod", {{7, -7, 7, 4, 1, -1}, {2, 2, -2, -2, 0, kInf}}, {1, 1, -1, -0.0, kNan, kInf}},
                   {"floor_divide", {{7, -7, 7, 1, -1}, {2, 2, -2, 0, kInf}}, {3, -4, -4, kInf, -1}},
                   {"isfinite", {{1, kInf, kNan}}, {1, 0, 0}},
                   {"isnan", {{1, kInf, kNan}}, {0, 0, 1}},
                   {"less", {{1, 2, kNan}, {2}}, {1, 0, 0}},
                   {"less_equal", {{1, 2, 3}, {2}}, {1, 1, 0}},
                   {"greater", {{1, 2, 3}, {2}}, {0, 0, 1}},
                   {"greater_equal", {{1, 2, kNan}, {2}}, {0, 1, 0}},
                   {"equal", {{0, kNan}, {-0.0, kNan}}, {1, 0}},
                   {"not_equal", {{0, kNan}, {-0.0, kNan}}, {0, 1}},
                   {"sum", {{-0.0}}, {0}},
                   {"sum", {{}}, {0}},
                   {"max", {{-0.0, 0, -1}}, {0}},
                   {"min", {{0, -0.0, 1}}, {-0.0}},
                   {"max", {{1, kNan, 2}}, {kNan}},
                   {"argmax", {{1, 3, 3}}, {1}},
                   {"argmax", {{1, kNan, kInf, kNan}}, {1}},
                   {"all", {{0.5, kNan}}, {1}},
               });
  }
}

TEST(Answers, IntegersAndBools) {
  constexpr double kMin = INT32_MIN;
  expect_answers(DType::int32, {
                                   {"add", {{INT32_MAX}, {1}}, {kMin}},
                                   {"multiply", {{65536}, {65537}}, {65536}},
                                   {"abs", {{-3, kMin}}, {3, kMin}},
                                   {"floor_divide", {{7, -7, 7, 7, kMin}, {2, 2, -2, 0, -1}}, {3, -4, -4, 0, kMin}},
                                   {"mod", {{7, -7, 7, 7, kMin}, {2, 2, -2, 0, -1}}, {1, 1, -1, 0, 0}},
                                   {"max", {{-5, -3}}, {-3}},
                               });
  expect_answers(DType::boolean, {
                                     {"logical_and", {{0, 1, 1}, {1, 0, 1}}, {0, 0, 1}},
                                     {"logical_or", {{0, 1, 0}, {1, 0, 0}}, {1, 1, 0}},
                                     {"logical_not", {{0, 1}}, {1, 0}},
                                     {"add", {{1}, {1}}, {1}},
                                     {"where", {{1, 0}, {1}, {0}}, {1, 0}},
                                     {"sum", {{1, 0, 1}}, {2}},
                                     {"all", {{}}, {1}},
                                     {"all", {{1, 0}}, {0}},
                                     {"any", {{}}, {0}},
                                     {"any", {{1, 0}}, {1}},
                                 });
}

TEST(Answers, Movement) {
  const Tensor x = reshaped(tensor({1, 2, 3, 4, 5, 6}), {2, 3});
  const Tensor rows = tensor({1, 1, 0}, DType::int64);
  const Attributes window{.shape = {2, 2}, .begin = {1, 0}, .step = {-1, 2}};
  EXPECT_EQ(values(run(cpu(), "transpose", {x})), (Values{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(values(run(cpu(), "slice", {x}, window)), (Values{4, 6, 1, 3}));
  EXPECT_EQ(values(run(cpu(), "pad", {reshaped(tensor({7, 8}), {1, 2})},
                       {.shape = {2, 3}, .begin = {1, 2}, .step = {1, -2}})),
            (Values{0, 0, 0, 8, 0, 7}));
  EXPECT_EQ(values(run(cpu(), "concatenate", {x, reshaped(tensor({7, 8}), {2, 1})}, {.axes = {-1}})),
            (Values{1, 2, 3, 7, 4, 5, 6, 8}));
  EXPECT_EQ(values(run(cpu(), "broadcast_to", {reshaped(tensor({7, 8}), {2, 1})}, {.shape = {2, 2}})),
            (Values{7, 7, 8, 8}));
  EXPECT_EQ(values(run(cpu(), "gather", {x, rows})), (Values{4, 5, 6, 4, 5, 6, 1, 2, 3}));
  EXPECT_EQ(values(run(cpu(), "scatter_add", {tensor({1, 2}), rows, tensor({10, 20, 40})})), (Values{41, 32}));
  EXPECT_EQ(values(run(cpu(), "sum", {reshaped(tensor({1, 2, 4, 8, 16, 32, 64, 128}), {2, 2, 2})}, {.axes = {0, 2}})),
            (Values{51, 204}));
}

Values cast(const Tensor& x, DType dtype) { return values(run(cpu(), "cast", {x}, {.dtype = dtype})); }

TEST(Casts, SaturateAndRoundOnce) {
  EXPECT_EQ(cast(tensor({-2.9, 2.9, 1e20, -kInf, kNan}), DType::int32), (Values{-2, 2, INT32_MAX, INT32_MIN, 0}));
  EXPECT_EQ(cast(tensor({0x1p32 + 5}, DType::int64), DType::int32), Values{5});
  // Going through float32 would land on the tie, and round down.
  EXPECT_EQ(cast(tensor({1 + 0x1p-11 + 0x1p-40, 65519.999, 65520}, DType::float64), DType::float16),
            (Values{1 + 0x1p-10, 65504, kInf}));
  EXPECT_EQ(cast(tensor({0x1p40 + 0x1p32 + 1}, DType::int64), DType::bfloat16), Values{0x1p40 + 0x1p33});
}

// For every pair of neighbours: the value survives, the midpoint goes to the even one, and anything off it to the
// nearer.
TEST(Casts, RoundToEveryNarrowValueCorrectly) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    std::vector<std::uint16_t> bits(dtype == DType::float16 ? 0x7c00 : 0x7f80);
    for (std::size_t i = 0; i < bits.size(); ++i) bits[i] = i;
    const Values all = values(Tensor::from_bytes({dtype, {std::ssize(bits)}}, std::as_bytes(std::span(bits))));
    EXPECT_EQ(all[1], dtype == DType::float16 ? 0x1p-24 : 0x1p-133);
    EXPECT_EQ(all.back(), dtype == DType::float16 ? 65504 : 0x1.fep127);
    Values inputs;
    Values expected;
    for (std::size_t i = 0; i + 1 < all.size(); ++i) {
      const double middle = (all[i] + all[i + 1]) / 2;
      inputs.insert(inputs.end(), {-all[i], middle, std::nextafter(middle, 0), std::nextafter(middle, kInf)});
      expected.insert(expected.end(), {-all[i], all[i + i % 2], all[i], all[i + 1]});
    }
    EXPECT_TRUE(cast(tensor(inputs, DType::float64), dtype) == expected) << name(dtype);
  }
}

TEST(Narrow, ArithmeticIsRoundedCorrectlyAndSumsOnce) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const std::vector narrow = {normals({100000}, 1, dtype), normals({100000}, 2, dtype)};
    const std::vector wide = {tensor(values(narrow[0]), DType::float64), tensor(values(narrow[1]), DType::float64)};
    for (const std::string_view name : {"add", "multiply", "divide"}) {
      EXPECT_TRUE(same_bits(run(cpu(), name, narrow), tensor(values(run(cpu(), name, wide)), dtype))) << name;
    }
    EXPECT_EQ(values(run(cpu(), "sum", {Tensor::full({dtype, {1 << 18}}, 0.125)}, {.axes = {0}})), Values{32768});
  }
}

// The order as docs/numerics.md states it.
float documented_sum(const Values& terms) {
  Values chunks;
  for (std::size_t start = 0; start < terms.size(); start += 4096) {
    float lanes[64] = {};
    for (std::size_t i = start; i < std::min(start + 4096, terms.size()); ++i)
      lanes[i % 64] += static_cast<float>(terms[i]);
    for (int half = 32; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) lanes[i] += lanes[i + half];
    }
    chunks.push_back(lanes[0]);
  }
  return chunks.size() == 1 ? static_cast<float>(chunks[0]) : documented_sum(chunks);
}

TEST(Orders, SumIsTheDocumentedOne) {
  for (const std::int64_t length : {1, 2, 63, 64, 65, 1000, 4095, 4096, 4097, 300001}) {
    const Tensor x = normals({length}, 1);
    const float expected = documented_sum(values(x));
    samebits::test::on_every_simd_target(
        [&] { EXPECT_EQ(run(cpu(), "sum", {x}, {.axes = {0}}).double_at(0), expected) << length; });
  }
}

TEST(Orders, SumOfNegativeZerosIsPositiveZero) {
  samebits::test::on_every_simd_target([] {
    for (const std::int64_t length : {1, 64, 65}) {
      const Tensor zeros = Tensor::full({DType::float32, {length}}, -0.0);
      EXPECT_FALSE(std::signbit(run(cpu(), "sum", {zeros}, {.axes = {0}}).double_at(0))) << length;
    }
  });
}

template <class T>
Tensor fma_chains(const Tensor& a, const Tensor& b) {
  const std::int64_t m = a.shape()[0];
  const std::int64_t k = a.shape()[1];
  const std::int64_t n = b.shape()[1];
  const Values left = values(a);
  const Values right = values(b);
  Values totals(m * n);
  for (std::int64_t i = 0; i < m * n; ++i) {
    T total = 0;
    for (std::int64_t l = 0; l < k; ++l) total = std::fma(T(left[i / n * k + l]), T(right[l * n + i % n]), total);
    totals[i] = total;
  }
  return Tensor::from_doubles({a.dtype(), {m, n}}, totals);
}

Tensor matmul_as_stored(const Tensor& a, const Tensor& b, bool flip_a, bool flip_b) {
  const auto stored = [](const Tensor& x, bool flip) { return flip ? run(cpu(), "transpose", {x}) : x; };
  return run(cpu(), "matmul", {stored(a, flip_a), stored(b, flip_b)}, {.transpose_a = flip_a, .transpose_b = flip_b});
}

RC_GTEST_PROP(Orders, MatmulIsOneFmaChain, (int seed, bool flip_a, bool flip_b)) {
  const std::int64_t k = *rc::gen::inRange(1, 600);
  const Tensor a = normals({*rc::gen::inRange(1, 30), k}, seed);
  const Tensor b = normals({k, *rc::gen::inRange(1, 200)}, ~seed);
  RC_ASSERT(static_cast<bool>(same_bits(matmul_as_stored(a, b, flip_a, flip_b), fma_chains<float>(a, b))));
}

// As m, n, k: one row, one column, few rows by a wide b, and a packed b, each with edges and across blocks.
TEST(Orders, MatmulIsOneFmaChainOnEveryPathAndSimdTarget) {
  const std::vector<Shape> sizes = {{1, 16, 16},   {1, 37, 275},  {1, 2117, 19}, {16, 1, 3},
                                    {37, 1, 275},  {7, 2117, 37}, {18, 131, 33}, {19, 531, 263},
                                    {19, 96, 256}, {25, 40, 17},  {20, 147, 512}};
  for (const Shape& size : sizes) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      const Tensor a = normals({size[0], size[2]}, 1, dtype);
      const Tensor b = normals({size[2], size[1]}, 2, dtype);
      const Tensor expected = dtype == DType::float32 ? fma_chains<float>(a, b) : fma_chains<double>(a, b);
      samebits::test::on_every_simd_target([&] {
        for (const int flips : {0, 1, 2, 3}) {
          EXPECT_TRUE(same_bits(matmul_as_stored(a, b, flips % 2 == 1, flips >= 2), expected))
              << name(dtype) << to_string(size) << " flips " << flips;
        }
      });
    }
  }
}

// The CPU keeps a transposed copy of a matrix that meets one vector many times.
TEST(Orders, AMatrixThatIsUsedAgainAndAgainGivesTheSameBits) {
  for (const int seed : {1, 2}) {
    const Tensor weights = normals({131, 70}, seed);
    const Tensor reshaped({DType::float32, {70, 131}}, weights.buffer());
    for (int use = 0; use < 20; ++use) {
      const Tensor& matrix = use % 2 == 0 ? weights : reshaped;
      const Tensor column = normals({matrix.shape()[1], 1}, 10 + use);
      const Tensor expected = fma_chains<float>(matrix, column);
      EXPECT_TRUE(same_bits(run(cpu(), "matmul", {matrix, column}), expected)) << use;
      const Tensor row = run(cpu(), "matmul", {column, matrix}, {.transpose_a = true, .transpose_b = true});
      EXPECT_EQ(values(row), values(expected)) << use;
    }
  }
}

TEST(Orders, ScatterAddsInTheOrderOfTheIndices) {
  const Tensor sums = run(cpu(), "scatter_add",
                          {tensor({1, 0}), tensor({0, 0, 1, 1, 1}, DType::int32), tensor({1e9, -1e9, 1e9, -1e9, 1})});
  EXPECT_EQ(values(sums), (Values{0, 1}));
}

std::string infer_error(std::string_view name, const std::vector<Shape>& shapes, const Attributes& attributes = {}) {
  std::vector<Type> types(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) types[i].shape = shapes[i];
  return error_of([&] { op(name).infer(attributes, types); });
}

TEST(Errors, NameTheOpAndTheCause) {
  EXPECT_EQ(infer_error("matmul", {{8, 64}, {32, 64}}),
            "matmul: inner sizes differ (64 and 32); transpose the second operand");
  EXPECT_EQ(infer_error("matmul", {{8, 6}, {3, 5}}),
            "matmul: inner sizes differ (6 and 3); the shapes are [8, 6] and [3, 5]");
  EXPECT_EQ(infer_error("add", {{2}}), "add: expected 2 operands but got 1");
  EXPECT_EQ(infer_error("sum", {{2}}, {.axes = {1}}), "sum: axis 1 is out of range for shape [2]; axes count from 0");
  EXPECT_EQ(infer_error("max", {{0}}, {.axes = {0}}), "max: axis 0 of shape [0] is empty");
  EXPECT_EQ(infer_error("reshape", {{7}}, {.shape = {2, -1}}),
            "reshape: the 7 elements of shape [7] do not fill shape [2, -1]");
  EXPECT_EQ(infer_error("gather", {{7}, {2}}), "gather: indices must be int32 or int64 but are float32; cast them");
  EXPECT_TRUE(infer_error("add", {{2, 3}, {4}}).starts_with("add: shapes [2, 3] and [4] do not broadcast"));
  EXPECT_TRUE(
      infer_error("slice", {{7}}, {.shape = {3}, .begin = {1}, .step = {INT64_MAX}}).starts_with("slice: 3 elements"));
  EXPECT_TRUE(error_of([] {
                run(cpu(), "gather", {tensor({1}), tensor({-1}, DType::int32)});
              }).starts_with("gather: index -1 is"));
  EXPECT_EQ(error_of([] { tensor({3e9}, DType::int32); }), "3000000000 does not fit int32");
  EXPECT_EQ(error_of([] { indices({1}, 0, 1); }), "integers: low (0) must be below high (0)");
}

TEST(Errors, RefuseAbsurdSizes) {
  for (const Shape& shape :
       {Shape{1LL << 40}, Shape{1 << 30, 1 << 30, 1 << 30}, Shape{0, 1LL << 62}, Shape{-1}, Shape(17, 1)}) {
    EXPECT_THROW(Tensor::full({DType::float32, shape}, 0), Error) << to_string(shape);
  }
  EXPECT_TRUE(infer_error("add", {{1 << 20, 1}, {1 << 20}}).starts_with("add: shape [1048576, 1048576] is too large"));
  EXPECT_THROW(Reservation(std::size_t{1} << 50), Error);
}

TEST(Tensors, CanonicalNansLeaveTheRestAlone) {
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    const Tensor plain = tensor({-kInf, kInf, 1}, dtype);
    EXPECT_EQ(with_canonical_nans(plain).buffer(), plain.buffer());
    const std::vector<std::byte> ones(size_of(dtype), std::byte{0xff});
    const Tensor canonical = with_canonical_nans(Tensor::from_bytes({dtype, {1}}, ones));
    EXPECT_EQ(std::bit_cast<std::uint64_t>(canonical.double_at(0)), 0x7ff8000000000000U);
  }
}

}  // namespace
}  // namespace samebits::ops::test
