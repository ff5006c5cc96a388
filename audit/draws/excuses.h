// The table of excuses: repeats that programs make on purpose, and that no experiment could tell from a fault.
#pragma once

#include <optional>
#include <string_view>

#include "audit/draws/overlap.h"

namespace samebits::audit {

// What else the run says about two draws from one stream.
struct Circumstances {
  std::int64_t readers = 0;         // all the draws from that stream
  std::int64_t draws_between = 0;   // from any stream
  std::int64_t draws = 0;           // at the second's place
  std::int64_t steps = 0;           // of the run
  bool between_results = false;     // one of the places draws again after a result or a collective
  bool other_trial = false;         // they train two models, or training went back past the first
  bool prepares_job = false;        // the second comes before a restore, and before any training
  bool reimported = false;          // a worker runs the main module's own lines again
  bool begins_new_streams = false;  // after each draw at the second's place, a generator starts from a new state
  bool replayable = false;
  // Set when the table is asked again, about all the overlaps of two places together.
  const Overlap* whole = nullptr;
};

struct Excuse {
  std::string_view name;
  std::string_view reason;
  bool (*applies)(const DrawnRange& first, const DrawnRange& second, const Circumstances& circumstances);
};

// The first that applies, or null.
const Excuse* find_excuse(const DrawnRange& first, const DrawnRange& second, const Circumstances& circumstances);

// For a repeat inside a library's fit that the replays did not show to be wasted work.
const Excuse& estimator_excuse();

}  // namespace samebits::audit
