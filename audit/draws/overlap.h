// Draws of one run that read the same part of a stream, or whose values agree beyond chance.
#pragma once

#include <cstdint>
#include <string>

#include "audit/findings/ledger.h"
#include "audit/read/cursor.h"

namespace samebits::audit {

// The properties that many draws share, stored once.
struct DrawSource {
  const Place* place = nullptr;
  const Place* caller = nullptr;
  const Place* global_seed = nullptr;
  const Generator* generator = nullptr;
  const Process* process = nullptr;
  trace::Purpose purpose = trace::Purpose::general;
  trace::Redraw redraw = trace::Redraw::none;
  bool evaluation = false;
  bool no_gradients = false;
  bool perturbable = false;
  bool floats = false;
  bool sequential = false;
  bool small = false;   // a flip or an offset rather than noise
  bool single = false;  // one number
  // For draws without an address, which are matched by value: their collision bits. Otherwise 0.
  int value_bits = 0;
  std::uint64_t blocks = 0;  // the length of each one's range
  // Known once the whole run has been read.
  bool reaches_loss = false;  // as the recorded ops show
  bool in_fit = false;        // a library made the generator for fitting one estimator
};

struct DrawnRange {
  const DrawSource* source = nullptr;
  std::int64_t step = 0;
  trace::Address address;
  std::uint32_t short_digest = 0;  // enough to tell whether two draws from one stream gave the same values
  float first_value = 0;           // NaN when unknown
};

enum class Reach : std::uint8_t { one_process, workers, ranks };

struct Excuse;

struct Judgement {
  enum class Verdict : std::uint8_t { harmless, undecided, fault };
  Verdict verdict = Verdict::harmless;
  std::string evidence;            // what the replays showed, or why they could not decide
  const Excuse* excuse = nullptr;  // if one made it harmless
  bool spoils_reruns = false;      // it also makes any two runs differ
};

// All the overlaps between two places, which may be the same place. `first` and `second` are the earliest pair.
struct Overlap {
  DrawnRange first;
  DrawnRange second;
  Reach reach = Reach::one_process;
  std::int64_t count = 0;              // draws that overlap an earlier one
  std::int64_t draws = 0;              // all draws at the second's place
  bool recurs = false;                 // another pair has both of its draws at other steps than the earliest pair
  const Place* restored_at = nullptr;  // a checkpoint was restored between the two
  std::int64_t readers = 0;            // how many draws read the earliest pair's stream
  bool same_values = false;            // the earliest pair gave equal values
  bool in_bursts = true;               // no result ever comes between two copies
  bool seed_changes = false;           // the copies come from several seeds
  bool one_model = false;              // the run has a single optimizer in each process
  Judgement judgement;

  bool is_fault() const { return judgement.verdict == Judgement::Verdict::fault; }
  bool matters() const { return judgement.verdict != Judgement::Verdict::harmless; }
  // True if either draw splits a key.
  bool splits() const;
  bool same_place() const;
  // True if the draws come from two kernels that tracing made from one op.
  bool twin_kernels() const;
  // The place that set or reset the generator, as far as the trace knows.
  const Place& seeded_at() const;
};

Reach reach_between(const Process& first, const Process& second);

// A finding at the second draw, with both ranges and the judgement as its evidence. It is a warning if the judgement is
// undecided.
Finding start_finding(std::string_view rule, const Overlap& overlap);
// Adds the note that reports an excused overlap.
void note_excuse(std::string_view rule, const Overlap& overlap, Ledger& ledger);

}  // namespace samebits::audit
