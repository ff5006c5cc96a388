// What the repetitions of one benchmark say about its time.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace samebits::bench {

struct Timing {
  double median = 0;  // seconds of the wall clock for one iteration
  // Half the interquartile range, as a fraction of the median. One repetition has none.
  std::optional<double> spread;
  std::int64_t repetitions = 1;
  std::vector<double> samples;  // empty where a file holds only aggregates
};

double median_of(std::vector<double> values);  // at least one

Timing timing_of(std::vector<double> samples);  // at least one
// The spread is that of a normal distribution with this standard deviation.
Timing timing_of(double median, std::optional<double> deviation, std::int64_t repetitions);
// Several runs as one. A run without samples stands in with its median.
Timing pooled(const std::vector<Timing>& runs);

// By what fraction the median could move if the benchmark ran again.
double noise_of(const Timing& timing);
// The spread of a ratio of the two medians.
std::optional<double> spread_of_ratio(const Timing& a, const Timing& b);

}  // namespace samebits::bench
