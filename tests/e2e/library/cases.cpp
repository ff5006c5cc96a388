// Uses of the installed library, one for each first argument. The second is the folder for the trace.
#include <samebits/run.h>

#include <cfenv>
#include <functional>
#include <iostream>
#include <map>

namespace {

using samebits::DType;
using samebits::Run;
using samebits::Stream;
using samebits::Tensor;

// The same as twin.lua.
void twin(Run& run) {
  run.metric("set-up", run.normal(run.stream(), {3}));
  for (int step = 0; step < 2; ++step) {
    run.step();
    const Stream key = Stream::from_seed(7).fold(step);
    run.metric("uniform", run.uniform(run.stream("a"), {2, 3}, DType::float64));
    run.metric("truncated", run.truncated_normal(run.stream("a"), {5}));
    run.metric("integers", run.integers(key.split(0), -3, 9, {6}, DType::int64));
    const Tensor order = run.permutation(key.split(1), 4);
    const Tensor x = run.apply("gather", {run.normal(run.stream(), {4, 5000}), order});
    run.metric("sum", run.apply("sum", {run.apply("tanh", {x})}, {.axes = {1}, .keepdims = true}));
    run.metric("narrow", run.apply("cast", {order}, {.dtype = DType::bfloat16}));
    run.metric("slice", run.apply("slice", {order}, {.shape = {2}, .begin = {3}, .step = {-2}}));
  }
}

void reuse(Run& run) {
  run.step();
  const Stream stream = run.stream();
  run.metric("a", run.uniform(stream, {64}));
  run.metric("b", run.normal(stream, {64}));  // reused
}

// A planted fault: an op of the program's own, whose result is the number on standard input.
void own_op(Run& run) {
  run.step();
  float number = 0;
  std::cin >> number;
  const Tensor result = Tensor::from_bytes(DType::float32, {}, &number, sizeof number);
  run.record("my_kernel", {run.normal(run.stream(), {64})}, result);  // own
  run.metric("loss", run.apply("exp", {result}));
}

void words(Run& /*run*/) {
  for (const std::uint32_t word : Stream{}.block(0)) std::cout << std::hex << word << '\n';
  const Tensor tensor(DType::int32, {2}, {5, -6});
  std::cout << std::dec << tensor.byte_count() << ' ' << static_cast<const std::int32_t*>(tensor.bytes())[1] << '\n';
}

void errors(Run& run) {
  const auto expect_error = [](const std::function<void()>& misuse) {
    try {
      misuse();
      std::cout << "no error\n";
    } catch (const samebits::Error& error) {
      std::cout << error.what() << '\n';
    }
  };
  const Tensor x(DType::float32, {1, 2}, {1, 2});
  expect_error([&] { run.apply("matmul", {x, x}); });
  expect_error([&] { run.apply("add", {}); });
  expect_error([&] { run.apply("softmax", {x}); });
  expect_error([&] { run.normal({}, {2}, DType::int32); });
  expect_error([&] { run.normal({}, {-2}); });
  expect_error([&] { run.integers({}, 3, 3, {2}); });
  expect_error([&] { Tensor(DType::float32, {3}, {1, 2}).values(); });
  expect_error([&] { Run({.device = "abacus"}).step(); });
  std::fesetround(FE_UPWARD);
  expect_error([&] { run.apply("exp", {x}); });
  std::fesetround(FE_TONEAREST);
  Run finished({});
  finished.finish();
  expect_error([&] { finished.step(); });
}

}  // namespace

int main(int /*argc*/, char** argv) try {
  const std::map<std::string, void (*)(Run&)> cases{
      {"twin", twin}, {"reuse", reuse}, {"own_op", own_op}, {"words", words}, {"errors", errors}};
  Run run({.seed = 5, .trace = argv[2]});
  cases.at(argv[1])(run);
  std::cout << run.finish() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
