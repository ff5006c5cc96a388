// What the parts of the oracle share.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/oracle.h"

namespace samebits::ops::oracle {

// The spacing and the range of a dtype's values. Integers are spaced by 1.
struct Format {
  explicit Format(DType dtype);

  double ulp(double near) const {
    const double magnitude = std::clamp(std::fabs(near), min_normal, largest);
    return std::max(epsilon * std::bit_cast<double>(std::bit_cast<std::uint64_t>(magnitude) & 0x7ffULL << 52), floor);
  }

  // An infinity counts as the value after the largest, so that a result on the edge of overflow may fall either way.
  template <class Wide>
  Wide distance(Wide a, Wide b) const {
    if (std::isnan(a) || std::isnan(b)) return std::isnan(a) == std::isnan(b) ? 0 : INFINITY;
    const Wide edge = Wide{largest} + ulp(largest);
    return a == b ? 0 : std::abs(std::clamp(a, -edge, edge) - std::clamp(b, -edge, edge));
  }

  double epsilon = 0;
  double min_normal = 0;
  double largest = 0x1p64;
  double floor = 0;
};

struct Element {
  std::int64_t index;
  double value;
  double expected;
  double error;
  double bound;
};

// Keeps the worst element: by its accuracy first, then by its error against its bound.
class Tally {
 public:
  explicit Tally(DType dtype) : format_(dtype) {}

  void add(const Element& element, Accuracy accuracy) {
    if (accuracy == Accuracy::wrong) ++verdict_.wrong_count;
    const int rank = accuracy == Accuracy::wrong ? 2 : (accuracy == Accuracy::unclassified ? 1 : 0);
    const double ratio = element.error == 0 ? 0 : element.error / element.bound;
    if (rank < rank_ || (rank == rank_ && !(ratio > ratio_))) return;
    rank_ = rank;
    ratio_ = ratio;
    const double ulps = std::isinf(element.error) ? INFINITY : element.error / format_.ulp(element.expected);
    verdict_ = {accuracy, verdict_.wrong_count, element.index, element.value, element.expected, element.bound, ulps};
  }

  const Verdict& verdict() const { return verdict_; }

 private:
  Format format_;
  Verdict verdict_;
  int rank_ = 0;
  double ratio_ = 0;
};

// A result to judge, and the CPU to do it with.
struct Case {
  const Device& device;
  Device& cpu;
  const Call& call;
  std::span<const Tensor> inputs;
  const Tensor& result;
  bool custom;  // the kernel is the user's
};

Tensor as_float64(Device& cpu, const Tensor& x);
bool holds_subnormals(const Tensor& x);

// For float results of elementwise ops.
Verdict judge_elementwise(const Case& c);
// For float results of sum, matmul and scatter_add.
Verdict judge_accumulation(const Case& c);

}  // namespace samebits::ops::oracle
