// The oracle on users' kernels: correct ones, and the same with a planted fault. Oclgrind runs the small cases, since
// it compiles at once, and PoCL the large ones.
#include <cmath>

#include "tests/ops/support.h"

namespace samebits::ops::test {
namespace {

constexpr const char* kSum = R"(
kernel void sum(global const float* x, global float* partial, int n, local float* scratch) {
  const int i = get_global_id(0), lane = get_local_id(0);
  scratch[lane] = i < n ? x[i] : 0;
  for (int gap = get_local_size(0) / 2; gap > 0; gap /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < gap) scratch[lane] += scratch[lane + gap];
  }
  if (lane == 0) partial[get_group_id(0)] = scratch[0];
})";

constexpr const char* kLoopSum = R"(
kernel void sum(global const float* x, global float* partial, int n) {
  if (get_local_id(0) != 0) return;
  float total = 0;
  for (int i = get_global_id(0); i < min(n, (int)(get_global_id(0) + get_local_size(0))); ++i) total += x[i];
  partial[get_group_id(0)] = total;
})";

constexpr const char* kMatmul = R"(
kernel void matmul(global const float* a, global const float* b, global float* c, int m, int n, int k) {
  const int column = get_global_id(0), row = get_global_id(1);
  if (row >= m || column >= n) return;
  float total = 0;
  for (int l = k - 1; l >= 0; --l) total += a[row * k + l] * b[l * n + column];
  c[row * n + column] = total;
})";

constexpr const char* kGather = R"(
kernel void gather(global const float* x, global const int* indices, global float* out, int count, int width) {
  const int i = get_global_id(0);
  if (i < count * width) out[i] = x[indices[i / width] * width + i % width];
})";

constexpr const char* kScatter = R"(
kernel void scatter(global float* out, global const int* indices, global const float* updates, int count, int width) {
  const int column = get_global_id(0);
  for (int i = count - 1; column < width && i >= 0; --i) out[indices[i] * width + column] += updates[i * width + column];
})";

std::string elementwise(const std::string& formula, int arity = 1) {
  return "kernel void f(global const float* a, " + std::string(arity == 2 ? "global const float* b, " : "") +
         "global float* out, int n) {\n  const int i = get_global_id(0);\n  if (i < n) out[i] = " + formula + ";\n}";
}

std::string mutated(std::string source, const std::string& from, const std::string& to) {
  return source.replace(source.find(from), from.size(), to);
}

class Trial {
 public:
  Trial(const std::string& id, std::string_view name, const std::string& source, DType dtype = DType::float32,
        std::int64_t local_size = 0)
      : device_(open_device(id, Numerics::native, 1)), op_(&op(name)) {
    device_->install({.op = op_, .dtype = dtype, .source = source, .local_size = local_size});
  }

  Accuracy on(const std::vector<Tensor>& inputs, const Attributes& attributes = {.axes = {0}}) {
    const Call call{op_, attributes};
    EXPECT_TRUE(device_->unordered(call, inputs));
    return judge(*device_, call, inputs, evaluate(*device_, call, inputs)).accuracy;
  }

 private:
  std::unique_ptr<Device> device_;
  const Op* op_;
};

Tensor scaled(const Tensor& x, double factor) {
  return run(cpu(), "multiply", {x, Tensor::full({x.dtype(), {}}, factor)});
}

TEST(Oracle, AcceptsCorrectKernelsOnEveryExample) {
  const std::vector<std::pair<std::string, std::string>> kernels = {{"sum", kSum},
                                                                    {"sum", kLoopSum},
                                                                    {"matmul", kMatmul},
                                                                    {"gather", kGather},
                                                                    {"scatter_add", kScatter},
                                                                    {"relu", elementwise("fmax(a[i], 0.0f)")},
                                                                    {"log1p", elementwise("log(1 + a[i])")},
                                                                    {"sigmoid", elementwise("1 / (1 + exp(-a[i]))")},
                                                                    {"divide", elementwise("a[i] / b[i]", 2)}};
  for (const DType dtype : {DType::float32, DType::float16}) {
    const std::vector<Example> all = examples(dtype, true);
    for (const auto& [name, source] : kernels) {
      Trial trial(oclgrind(), name, source, dtype);
      for (const Example& example : all) {
        const bool empty = example.inputs.back().size() == 0;
        if (example.call.op->name != name || empty) continue;
        const Accuracy accuracy = trial.on(example.inputs, example.call.attributes);
        EXPECT_NE(accuracy, Accuracy::wrong) << example.label();
        EXPECT_TRUE(accuracy == Accuracy::rounding || example.call.op->kind == Kind::elementwise) << example.label();
      }
    }
  }
}

TEST(Oracle, AcceptsCorrectSumsOfHardData) {
  constexpr std::int64_t kCount = 1000003;
  const Tensor plain = normals({kCount}, 1);
  const Tensor alternating = run(cpu(), "add", {reshaped(normals({kCount - 1}, 2), {-1, 2}), tensor({1e7, -1e7})});
  for (const char* source : {kSum, kLoopSum}) {
    Trial trial(pocl(), "sum", source, DType::float32, 256);
    for (const Tensor& x : {plain, uniforms({kCount}, 3), Tensor::full(plain.type(), 0.1), reshaped(alternating, {-1}),
                            scaled(plain, 1e-42)}) {
      EXPECT_EQ(trial.on({x}), Accuracy::rounding);
    }
    EXPECT_NE(trial.on({scaled(plain, 5e37)}), Accuracy::wrong);
  }
}

TEST(Oracle, FindsADroppedLastBlock) {
  Trial sum(pocl(), "sum", mutated(kSum, "i < n", "i < n - (n > 100000 ? 64 : 0)"));
  EXPECT_EQ(sum.on({uniforms({1 << 20}, 1)}), Accuracy::wrong);
  EXPECT_EQ(sum.on({normals({1 << 20}, 1)}), Accuracy::wrong);
  EXPECT_EQ(sum.on({normals({1 << 16}, 1)}), Accuracy::rounding);
  EXPECT_EQ(
      Trial(oclgrind(), "exp", mutated(elementwise("exp(a[i])"), "i < n", "i < n / 64 * 64")).on({normals({65}, 1)}),
      Accuracy::wrong);
  EXPECT_EQ(Trial(oclgrind(), "matmul", mutated(kMatmul, "l = k - 1", "l = k / 8 * 8 - 1"))
                .on({normals({3, 1025}, 1), normals({1025, 2}, 2)}),
            Accuracy::wrong);
  EXPECT_EQ(Trial(oclgrind(), "gather", mutated(kGather, "count * width", "count * width - 1"))
                .on({normals({4, 3}, 1), indices({9}, 4, 2)}),
            Accuracy::wrong);
  EXPECT_EQ(Trial(oclgrind(), "scatter_add", mutated(kScatter, "count - 1", "count - 2"))
                .on({normals({4, 3}, 1), indices({99}, 4, 2), normals({99, 3}, 3)}),
            Accuracy::wrong);
}

TEST(Oracle, FindsASwappedOperand) {
  const std::vector operands = {normals({5, 5}, 1), normals({5, 5}, 2)};
  EXPECT_EQ(Trial(oclgrind(), "subtract", elementwise("b[i] - a[i]", 2)).on(operands), Accuracy::wrong);
  EXPECT_EQ(Trial(oclgrind(), "matmul", mutated(kMatmul, "a[row * k + l] * b[", "b[row * k + l] * a[")).on(operands),
            Accuracy::wrong);
}

TEST(Oracle, FindsHalfPrecision) {
  const std::string helper = "float rough(float x) { return as_float((as_uint(x) + 0x1000) & ~0x1fffU); }";
  EXPECT_EQ(Trial(oclgrind(), "tanh", helper + elementwise("rough(tanh(a[i]))")).on({normals({9}, 1)}),
            Accuracy::wrong);
  EXPECT_EQ(Trial(oclgrind(), "sqrt", helper + elementwise("sqrt(rough(a[i]))")).on({scaled(uniforms({9}, 1), 1e-12)}),
            Accuracy::wrong);
  EXPECT_EQ(Trial(oclgrind(), "sum", helper + mutated(kLoopSum, "total += x[i]", "total = rough(total + x[i])"))
                .on({normals({5000}, 1)}),
            Accuracy::wrong);
  EXPECT_EQ(Trial(oclgrind(), "matmul", helper + mutated(kMatmul, "a[row * k + l]", "rough(a[row * k + l])"))
                .on({normals({8, 64}, 1), normals({64, 8}, 2)}),
            Accuracy::wrong);
}

TEST(Oracle, FindsAMissingBarrier) {
  for (const std::string& id : {pocl(), oclgrind()}) {
    EXPECT_EQ(Trial(id, "sum", mutated(kSum, "barrier(CLK_LOCAL_MEM_FENCE);", "")).on({uniforms({1000}, 1)}),
              Accuracy::wrong);
  }
}

TEST(Oracle, SaysWhenItCannotDecide) {
  const std::vector operands = {uniforms({1, 1 << 20}, 1), uniforms({1 << 20, 1}, 2)};
  const Tensor right = run(cpu(), "matmul", operands);
  const auto verdict = [&](double factor) {
    return judge(cpu(), {&op("matmul")}, operands, scaled(right, factor)).accuracy;
  };
  EXPECT_EQ(verdict(1), Accuracy::rounding);
  EXPECT_EQ(verdict(1.01), Accuracy::unclassified);
  EXPECT_EQ(verdict(1.1), Accuracy::wrong);
  EXPECT_EQ(judge(cpu(), {&op("sum"), {.axes = {0}}}, std::vector{tensor({3e38, 3e38, -3e38})},
                  reshaped(tensor({INFINITY}), {}))
                .accuracy,
            Accuracy::unclassified);
}

TEST(Oracle, ReportsTheWorstElement) {
  const Verdict verdict = judge(cpu(), {&op("exp")}, std::vector{tensor({0, 0, 0})}, tensor({1 + 0x1p-23, 1.5, 1.25}));
  EXPECT_EQ(verdict.wrong_count, 2);
  EXPECT_EQ(verdict.index, 1);
  EXPECT_EQ(verdict.expected, 1);
  const Difference difference = compare(tensor({NAN, 1, 0, 1}), tensor({-NAN, 1 - 0x1p-24, -0.0, 1 + 0x1p-22}));
  EXPECT_EQ(difference.count, 3);
  EXPECT_EQ(difference.index, 3);
  EXPECT_EQ(difference.ulps, 2);
}

TEST(CustomKernels, ExplainWhatIsWrongWithThem) {
  for (const std::string& id : {pocl(), oclgrind()}) {
    const auto expect_error = [&](std::string_view name, const std::string& source, const std::string& part,
                                  std::int64_t local_size = 0) {
      const std::string message = error_of([&] { Trial(id, name, source, DType::float32, local_size); });
      EXPECT_NE(message.find(part), std::string::npos) << message;
    };
    expect_error("exp", elementwise("expp"), "undeclared identifier 'expp'");
    expect_error(
        "exp", kMatmul,
        "it has 6 parameters; declare it as `kernel void matmul(global const float* a, global float* out, int n)`");
    expect_error("less", elementwise("a[i] < b[i]", 2), "its parameter `float* out` should be `global uchar* out`");
    expect_error("sum", std::string(kSum) + kGather, "name one as the entry");
    expect_error("sum", "// nothing", "defines no kernel");
    expect_error("sum", kSum, "local_size 1000000 does not fit", 1000000);
    expect_error("transpose", kSum, "custom kernels are for sum, matmul");
  }
  EXPECT_NE(error_of([] { Trial("cpu", "sum", kSum); }).find("needs an OpenCL device"), std::string::npos);
}

TEST(CustomKernels, LeaveZerosWhereTheyWriteNothingAndCannotChangeOperands) {
  const auto device = open_device(oclgrind(), Numerics::native, 1);
  device->install(
      {.op = &op("abs"), .source = "kernel void f(global float* a, global float* out, int n) { a[0] = out[1] = 7; }"});
  EXPECT_FALSE(device->can_fuse({&op("abs")}, DType::float32));
  const Tensor x = run(*device, "negative", {tensor({1, 2, 3})});
  EXPECT_EQ(values(run(*device, "abs", {x})), (std::vector<double>{0, 7, 0}));
  EXPECT_EQ(values(x), (std::vector<double>{-1, -2, -3}));
}

}  // namespace
}  // namespace samebits::ops::test
