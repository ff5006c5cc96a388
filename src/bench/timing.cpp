#include "src/bench/timing.h"

#include <algorithm>
#include <cmath>

namespace samebits::bench {
namespace {

constexpr double kUpperQuartileOfNormal = 0.6745;

double quantile(const std::vector<double>& sorted, double fraction) {
  const double position = fraction * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   position - static_cast<double>(below));
}

}  // namespace

double median_of(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return quantile(values, 0.5);
}

Timing timing_of(std::vector<double> samples) {
  std::vector<double> sorted = samples;
  std::sort(sorted.begin(), sorted.end());
  Timing timing{quantile(sorted, 0.5), std::nullopt, std::ssize(sorted), std::move(samples)};
  if (sorted.size() > 1 && timing.median > 0) {
    timing.spread = (quantile(sorted, 0.75) - quantile(sorted, 0.25)) / 2 / timing.median;
  }
  return timing;
}

Timing timing_of(double median, std::optional<double> deviation, std::int64_t repetitions) {
  Timing timing{median, std::nullopt, repetitions};
  if (deviation && median > 0) timing.spread = kUpperQuartileOfNormal * *deviation / median;
  return timing;
}

Timing pooled(const std::vector<Timing>& runs) {
  if (runs.size() == 1) return runs.front();
  std::vector<double> samples;
  for (const Timing& run : runs) {
    samples.insert(samples.end(), run.samples.begin(), run.samples.end());
    if (run.samples.empty()) samples.push_back(run.median);
  }
  return timing_of(std::move(samples));
}

// With few repetitions the median and the spread are uncertain, so the margin is wider. It also has a floor: what
// differs between processes, such as memory layout, does not average out within one.
double noise_of(const Timing& timing) {
  return timing.spread.value_or(0) * std::max(2.0, 8 / std::sqrt(static_cast<double>(timing.repetitions)));
}

std::optional<double> spread_of_ratio(const Timing& a, const Timing& b) {
  if (!a.spread || !b.spread) return std::nullopt;
  return std::hypot(*a.spread, *b.spread);
}

}  // namespace samebits::bench
