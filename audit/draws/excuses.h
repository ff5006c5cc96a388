// The table of excuses: repeats that programs make on purpose, and that no replay could tell from a fault.
//
// An image and its mask get the same flip, and a recomputed forward pass needs the same dropout. In both cases the two
// draws reach the same weights, so the replays (influence.h) would call them faults. An excuse recognises such a
// pattern from the recorded facts about the two draws and their run. It has a name, a reason that the report shows, and
// a predicate. The first one in the table that applies wins.
//
// DrawIndex asks the table about each pair of overlapping draws. For pairs that no excuse covers it asks again, with
// `Circumstances::whole` set, about all such pairs between two places. An excused overlap is harmless and gets no
// replay, so a predicate that is too wide hides real faults. The report lists the excuses that were used as notes.
#pragma once

#include <optional>
#include <string_view>

#include "audit/draws/overlap.h"

namespace samebits::audit {

// Facts about the run that bear on two overlapping draws, called the first and the second.
struct Circumstances {
  std::int64_t readers = 0;        // how many draws read that stream
  std::int64_t draws_between = 0;  // how many draws, from any stream, came between the two
  std::int64_t draws = 0;          // how many draws the second's place made
  std::int64_t steps = 0;          // of the run
  bool between_results = false;    // one of the places draws again after a result or a collective
  bool other_trial = false;        // they train different models, or the run restored a checkpoint older than the first
  bool prepares_job = false;       // the second comes before a restore, and before any training
  bool reimported = false;         // a worker runs the main module's own lines again
  bool begins_new_streams = false;  // after each draw at the second's place, a generator is seeded to a new state
  bool replayable = false;
  // Set when the table is asked again, about all the overlaps of two places together.
  const Overlap* whole = nullptr;
};

struct Excuse {
  std::string_view name;
  std::string_view reason;
  bool (*applies)(const DrawnRange& first, const DrawnRange& second, const Circumstances& circumstances);
};

// The first excuse that applies, or null.
const Excuse* find_excuse(const DrawnRange& first, const DrawnRange& second, const Circumstances& circumstances);

// Excuses a repeat inside a library's fitting of estimators, unless the replays showed that it wastes work.
const Excuse& estimator_excuse();

}  // namespace samebits::audit
