#include "audit/changes/flow_distance.h"

#include <algorithm>
#include <cmath>

namespace samebits::changes {
namespace {

constexpr double kFloat32Epsilon = 0x1p-23;
constexpr double kBfloat16Epsilon = 0x1p-7;
constexpr double kFloat64Tolerance = 1e-11;  // for float64 programs, whose errors no higher precision can measure
constexpr double kEqualShare = 1e-4;         // of the tolerance
constexpr double kUnmeasuredErrors = 100;    // the rounding errors allowed after an op without precise values
constexpr double kLargestUncompressed = 64;

}  // namespace

Distance distance_at(const Both<const Stretch*>& graphs, const Both<Edge>& edges) {
  const trace::FlowInput& a = graphs[kA]->input(edges[kA]);
  const trace::FlowInput& b = graphs[kB]->input(edges[kB]);
  Distance distance{
      .same_bits = a.value.digest == b.value.digest && a.value.digest != 0,
      .comparable = a.value.shape == b.value.shape && !a.sketch.empty() && a.sketch.size() == b.sketch.size()};
  if (!distance.comparable) {
    return distance.same_bits ? Distance{Distance::Level::equal, true, false, 0} : distance;
  }
  double squares = 0;
  for (std::size_t at = 0; at < a.sketch.size(); ++at) squares += std::pow(a.sketch[at] - b.sketch[at], 2);
  const double apart = std::sqrt(squares);
  const double size = std::max(a.size, b.size);
  distance.relative = size > 0 ? apart / size : 0;

  const Node& from_a = graphs[kA]->nodes[graphs[kA]->producer(edges[kA])];
  const Node& from_b = graphs[kB]->nodes[graphs[kB]->producer(edges[kB])];
  const bool half = from_a.half_precision || from_b.half_precision;
  const bool rough = from_a.rough || from_b.rough;
  const auto both_are = [&](auto test) { return test(a.value.dtype) && test(b.value.dtype); };
  const bool wide = both_are([](const std::string& dtype) { return dtype == "float64" || dtype == "complex128"; });
  const bool exact =
      both_are([](const std::string& dtype) { return dtype.find("int") != std::string::npos || dtype == "bool"; });

  // Half precision's large errors would hide real changes. Its precise values are as good as float32's, so its errors
  // are scaled down to float32's level.
  const double measured = (a.error + b.error) * (half && !rough ? kFloat32Epsilon / kBfloat16Epsilon : 1);
  const double unit = wide            ? kFloat64Tolerance
                      : half && rough ? kBfloat16Epsilon
                                      : kFloat32Epsilon * (rough ? kUnmeasuredErrors : 1);
  double bounded = std::min(size, kLargestUncompressed * std::sqrt(static_cast<double>(element_count(a.value))));
  // In float64 no measured error reveals cancellation, so the tolerance scales with the largest operand.
  for (const trace::FlowInput& term : wide ? std::span(from_b.inputs) : std::span<const trace::FlowInput>()) {
    bounded = std::max(bounded, term.size);
  }
  const double tolerance = exact ? 0 : 2 * (measured + unit * bounded);
  const double noise = std::max(kFloat64Tolerance * bounded, kEqualShare * 2 * measured);
  distance.level = apart <= std::min(noise, tolerance) ? Distance::Level::equal
                   : apart <= tolerance                ? Distance::Level::close
                                                       : Distance::Level::far;
  return distance;
}

}  // namespace samebits::changes
