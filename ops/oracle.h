// Tells rounding from a wrong result, by computing the op again in higher precision.
#pragma once

#include <span>

#include "ops/device.h"

namespace samebits::ops {

struct Difference {
  std::int64_t count = 0;   // elements whose bits differ; all NaNs are alike
  std::int64_t index = -1;  // the element that is furthest apart
  double left = 0;
  double right = 0;
  double ulps = 0;
};

// The tensors have one type.
Difference compare(const Tensor& left, const Tensor& right);

enum class Accuracy : std::uint8_t { rounding, wrong, unclassified };

struct Verdict {
  Accuracy accuracy = Accuracy::rounding;
  std::int64_t wrong_count = 0;  // elements outside their bound
  std::int64_t index = -1;       // the element that is worst against its bound
  double value = 0;
  double expected = 0;
  double bound = 0;  // the absolute error that rounding could explain there
  double ulps = 0;
};

// Judges the `result` that `device` gave for `call` on `inputs`.
Verdict judge(const Device& device, const Call& call, std::span<const Tensor> inputs, const Tensor& result);

}  // namespace samebits::ops
