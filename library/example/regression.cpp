// Fits a linear model, and prints the last loss and the run's digest.
//
// Usage: regression DEVICE THREADS [TRACE_FOLDER]
#include <samebits/run.h>

#include <cstdlib>
#include <iostream>

using samebits::DType;
using samebits::Tensor;

constexpr int kSteps = 50;
constexpr int kBatch = 64;
constexpr int kFeatures = 8;

Tensor scalar(double value) { return {DType::float32, {}, {value}}; }

Tensor train(samebits::Run& run) {
  const Tensor truth = run.uniform(samebits::Stream::from_seed(7), {kFeatures, 1});
  Tensor weights = run.normal(run.stream("weights"), {kFeatures, 1});
  Tensor loss = scalar(0);
  for (int step = 0; step < kSteps; ++step) {
    run.step();
    const Tensor x = run.normal(run.stream("data"), {kBatch, kFeatures});
    const Tensor y = run.apply("matmul", {x, truth});
    const Tensor residual = run.apply("subtract", {run.apply("matmul", {x, weights}), y});
    loss = run.apply("sum", {run.apply("multiply", {residual, residual})}, {.axes = {0, 1}});
    run.metric("loss", loss);
    const Tensor gradient = run.apply("matmul", {x, residual}, {.transpose_a = true});
    weights = run.apply("subtract", {weights, run.apply("multiply", {gradient, scalar(0.2 / kBatch)})});
  }
  return loss;
}

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "Usage: regression DEVICE THREADS [TRACE_FOLDER]\n";
    return 2;
  }
  samebits::Run run({.device = argv[1], .threads = std::atoi(argv[2]), .trace = argc > 3 ? argv[3] : ""});
  std::cout << "loss " << train(run).values().front() << '\n';
  std::cout << "digest " << run.finish() << '\n';
} catch (const samebits::Error& error) {
  std::cerr << "regression: " << error.what() << '\n';
  return 1;
}
