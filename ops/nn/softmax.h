// Softmax along rows. Its exponentials are added exactly, in fixed point, so their order is of no account, and a
// masked position, whose exponential is 0, changes no bit of the others wherever it stands.
#pragma once

#include "ops/nn/array.h"

namespace samebits::ops::nn {

enum class SoftmaxKind : std::uint8_t {
  plain,
  logarithm,
  safe,  // a row that is -inf throughout gives zeros, not NaN
};

// All arrays are dense, and their rows have `length` elements.
void softmax(Workers& workers, const Array& out, const Array& x, int64_t length, SoftmaxKind kind);
void softmax_backward(Workers& workers, const Array& out, const Array& gradient, const Array& y, int64_t length,
                      bool logarithm);

constexpr int64_t kScorePadding = 16;  // whole vectors on every target

// One query's scores against the keys, as attention finds them after the first product.
struct Scores {
  void* values = nullptr;  // `length` of them, in a row that is padded to a multiple of kScorePadding
  int64_t length = 0;
  int64_t visible = 0;  // at least 1; the rest are masked
  double scale = 1;
  const void* mask = nullptr;  // null, or added to the scaled scores
  int64_t mask_stride = 0;
};

// Softmax is exp(x - largest) / total. A row that is masked throughout has 0 for both.
struct Normaliser {
  double largest = 0;
  double total = 0;
};

struct ScoreLoops {
  // Turns the scores into probabilities, with the bits of `softmax`. `room` is another padded row.
  Normaliser (*normalise)(const Scores& scores, void* room);
  // Makes each -0 a +0, since masked terms can decide a zero's sign. Returns whether there is no NaN.
  bool (*settle)(void* values, int64_t count);
  // Writes largest + log(total), or 0 for a row that is masked throughout.
  void (*log_totals)(const Normaliser* rows, int64_t count, void* out, int64_t stride);
  // The sum of the rounded products, in the order of `sum`.
  double (*dot)(const void* a, int64_t a_stride, const void* b, int64_t b_stride, int64_t length);
  // Turns the scores into probabilities, and the probabilities' gradients into those of the unscaled scores.
  // `expected` is the mean of those gradients, weighted by the probabilities.
  void (*differentiate)(const Scores& scores, double log_total, double expected, void* gradients);
};

ScoreLoops score_loops(DType dtype);

}  // namespace samebits::ops::nn
