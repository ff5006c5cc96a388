// The result of one pass over the whole of two runs: whether their results agree, and which steps need a closer look.
#pragma once

#include <set>

#include "audit/changes/host_data.h"
#include "audit/changes/result_tally.h"
#include "audit/changes/stream_shifts.h"

namespace samebits::changes {

// The data flow of this many first steps is always recorded.
constexpr std::int64_t kFirstSteps = 3;

struct Course {
  struct Point {
    std::int64_t step = 0;
    Both<std::optional<double>> loss;
    std::optional<double> distance;  // the relative distance of the weights, or else of the losses
  };
  std::vector<Point> points;  // thinned evenly
  bool of_weights = false;
};

struct Overview {
  ResultDifferences results;
  bool same = false;
  bool cut_short = false;
  Both<bool> took_entropy{};
  bool read_clock = false;
  Both<std::int64_t> steps{};
  Both<trace::Settings> settings;

  std::vector<Cause> shifts;
  std::optional<Moment> first_host_shift;
  std::optional<Cause> first_cause;
  std::optional<Cause> first_cause_in_workers;
  std::optional<Cause> other_batches;  // the first loader whose batches have another size
  HostData host_data;
  std::set<std::int64_t> later_steps;  // the steps at which the versions differ in a new way
  bool more_steps = false;             // there are more of those than can be recorded
  std::vector<Stray> strays;           // reported numbers that are much further apart than the weights
  std::set<std::string> sources_of_a;  // the user's files that were seen to run
  Course course;
};

struct OverviewRequest {
  Both<Traces> traces;
  Pairing pairing = Pairing::versions;  // with `one_version`, only the results are compared
  Both<Noise> noise;
  Both<Digests> unused_draws;
};

Overview overview_of(const OverviewRequest& request, audit::Catalog& catalog);

}  // namespace samebits::changes
