// Draws of one run that read the same part of a stream, or whose values agree beyond chance.
#pragma once

#include <cstdint>
#include <string>

#include "audit/read/cursor.h"

namespace samebits::audit {

// What many draws have in common.
struct DrawSource {
  const Place* place = nullptr;
  const Place* caller = nullptr;
  const Place* global_seed = nullptr;
  const Generator* generator = nullptr;
  const Process* process = nullptr;
  trace::Purpose purpose = trace::Purpose::general;
  bool evaluation = false;
  bool sequential = false;
  bool small = false;   // a flip or an offset rather than noise
  bool single = false;  // one number
  // For draws without an address, which are matched by value: their collision bits. Otherwise 0.
  int value_bits = 0;
  std::uint64_t blocks = 0;  // the length of each one's range
};

struct DrawnRange {
  const DrawSource* source = nullptr;
  std::int64_t step = 0;
  trace::Address address;
  std::uint32_t short_digest = 0;  // enough to tell whether two draws from one stream gave the same values
  float first_value = 0;           // NaN when unknown
};

enum class Reach : std::uint8_t { one_process, workers, ranks };

// All the overlaps between two places, which may be one, and the earliest of them.
struct Overlap {
  DrawnRange first;
  DrawnRange second;
  Reach reach = Reach::one_process;
  std::int64_t count = 0;              // draws that overlap an earlier one
  std::int64_t draws = 0;              // all draws at the second's place
  bool recurs = false;                 // both sides move on through the steps
  const Place* restored_at = nullptr;  // a checkpoint was restored between the two

  bool same_place() const;
  // Two kernels that one traced op turned into.
  bool twin_kernels() const;
  // The place that set or reset the generator, as far as the trace knows.
  const Place& seeded_at() const;
};

Reach reach_between(const Process& first, const Process& second);

// What else the run says about two draws from one stream.
struct Circumstances {
  std::int64_t readers = 0;        // all the draws from that stream
  std::int64_t draws_between = 0;  // from any stream
  std::int64_t draws = 0;          // at the second's place
  std::int64_t steps = 0;          // of the run
  bool between_results = false;    // one of the places draws again after a result or a collective
};

// Whether programs share this randomness on purpose.
bool deliberate(const DrawnRange& first, const DrawnRange& second, const Circumstances& circumstances);

// A finding at the second draw, with both ranges as its evidence.
Finding start_finding(std::string_view rule, const Overlap& overlap);

}  // namespace samebits::audit
