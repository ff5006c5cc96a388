#include <cfloat>
#include <cstring>

#include "ops/oracle/tally.h"

namespace samebits::ops {

oracle::Format::Format(DType dtype) {
  const auto set = [this](double spacing, double smallest, double highest) {
    epsilon = spacing;
    min_normal = smallest;
    largest = highest;
  };
  if (dtype == DType::float16) set(0x1p-10, 0x1p-14, 65504);
  if (dtype == DType::bfloat16) set(0x1p-7, FLT_MIN, 0x1.fep127);
  if (dtype == DType::float32) set(FLT_EPSILON, FLT_MIN, FLT_MAX);
  if (dtype == DType::float64) set(DBL_EPSILON, DBL_MIN, DBL_MAX);
  if (!is_float(dtype)) floor = 1;
}

Difference compare(const Tensor& left, const Tensor& right) {
  Difference difference;
  const std::span<const std::byte> a = left.bytes();
  const std::span<const std::byte> b = right.bytes();
  if (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0) return difference;
  const oracle::Format format(left.dtype());
  const std::size_t size = size_of(left.dtype());
  for (std::int64_t i = 0, count = left.size(); i < count; ++i) {
    if (std::memcmp(&a[i * size], &b[i * size], size) == 0) continue;
    const double x = left.double_at(i);
    const double y = right.double_at(i);
    if (std::isnan(x) && std::isnan(y)) continue;
    double ulps = INFINITY;
    if (!is_float(left.dtype())) {
      ulps = static_cast<double>(std::abs(static_cast<long double>(left.integer_at(i)) - right.integer_at(i)));
    } else if (!std::isnan(x) && !std::isnan(y)) {
      // Neighbours on the two sides of a power of two are 1 apart, so the spacing is that of the smaller. Values of
      // different size are measured in the spacing of the larger, which keeps the figure meaningful near zero.
      const double larger = std::max(std::fabs(x), std::fabs(y));
      const double smaller = std::min(std::fabs(x), std::fabs(y));
      ulps = static_cast<double>(format.distance<long double>(x, y) / format.ulp(std::max(smaller, larger / 2)));
    }
    if (++difference.count == 1 || ulps > difference.ulps) difference = {difference.count, i, x, y, ulps};
  }
  return difference;
}

}  // namespace samebits::ops
