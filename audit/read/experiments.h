// What each run changed in the results of its reference, and the replays that the rules still need.
//
// The rules read all the traces in one pass and cannot wait for a run. So a rule that needs a replay asks for it here,
// gets a `pending` effect, and goes on with what it knows. The runner makes the replay and starts the rules again, and
// the same request then gets the measured effect.
#pragma once

#include <map>
#include <span>
#include <unordered_set>

#include "audit/read/results.h"
#include "audit/read/run.h"

namespace samebits::audit {

struct Effect {
  enum class State : std::uint8_t { measured, pending, impossible, failed };
  State state = State::measured;
  std::vector<const Result*> changed;  // in order, without those that change on a plain rerun anyway
  std::unordered_set<std::uint64_t> keys;
  bool hidden_by_noise = false;  // some changed results were left out of `changed`, so an effect may be hidden
  bool seeds_first = false;      // a seed changed before any result did

  bool measured() const { return state == State::measured; }
  bool changes(const Result& result) const { return keys.contains(result.key); }
  const Result* first(Result::Kind kind) const;
};

class Experiments {
 public:
  Experiments(std::span<const Run> runs, Catalog& catalog) : runs_(runs), catalog_(catalog) {}

  const Run& run(std::size_t index) const { return runs_[index]; }
  const ResultLog& results(std::size_t run);
  // The latest run that varies this factor from `reference`.
  std::optional<std::size_t> find(Factor factor, std::size_t reference = 0) const;

  const Effect& effect_of(std::size_t run);
  const Effect& effect_of(ReplayRequest request);

  // How many steps a replay needs to show the immediate effect of a draw at `step`. Empty unless stopping there saves
  // most of the run.
  std::optional<std::int64_t> short_run(std::size_t run, std::int64_t step);

  bool is_waiting() const { return !requests_.empty(); }
  std::vector<ReplayRequest> take_requests() { return std::move(requests_); }

 private:
  const Effect& measure(std::size_t run, std::optional<std::int64_t> steps);

  std::span<const Run> runs_;
  Catalog& catalog_;
  std::map<std::size_t, ResultLog> logs_;
  std::map<std::size_t, Effect> effects_;
  std::vector<ReplayRequest> requests_;
};

}  // namespace samebits::audit
