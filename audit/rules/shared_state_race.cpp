#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "audit/compare/difference.h"
#include "audit/findings/wording.h"
#include "audit/trace/digest.h"

namespace samebits::audit {
namespace {

constexpr RuleManual kSharedStateRace = {
    .id = "shared-state-race",
    .summary = "Threads or processes write one array or model in an order that changes the results",
    .severity = "error",
    .explanation =
        "When workers update the same memory, as in Hogwild training, each reads whatever the others have written so "
        "far. Neither seeds nor deterministic kernels fix that order. A mutex does not either: it only keeps the "
        "updates from overlapping.\n\n"
        "The rule fires when a rerun gives other results and the trace shows the sharing. Either the optimizers of "
        "several workers update the same storage, or an array changes while several workers hold it and ends with "
        "other values in the rerun. A single writer is not reported, nor are writers that take turns in a fixed "
        "order.",
    .faulty_example = R"(import threading, time
import numpy as np

weights = np.zeros(4)

def train(target):
    for _ in range(20):
        time.sleep(0.001)  # stands for the work on a batch
        weights[:] += 0.1 * (target - weights)

workers = [threading.Thread(target=train, args=(target,)) for target in (1, 2, 3)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
print(weights.sum())
)",
    .repaired_example = R"(from concurrent.futures import ThreadPoolExecutor
import numpy as np

weights = np.zeros(4)
with ThreadPoolExecutor() as pool:
    for _ in range(20):
        updates = list(pool.map(lambda target: 0.1 * (target - weights), (1, 2, 3)))
        weights += sum(updates)
print(weights.sum())
)",
};

// With fewer turns, two runs may have the same order by chance.
constexpr std::size_t kFewestFixedTurns = 8;

struct SeenWrite {
  trace::SharedWrite write;
  const Place* place = nullptr;
  const Place* started_at = nullptr;
};

// The writes to one piece of memory in one run, sorted by the time at which they ended.
struct Sharing {
  std::vector<SeenWrite> writes;

  const SeenWrite& last() const { return writes.back(); }
  bool inferred() const { return last().write.after != 0; }

  std::vector<std::uint64_t> turns() const {
    std::vector<std::uint64_t> writers;
    for (const SeenWrite& seen : writes) {
      if (writers.empty() || writers.back() != seen.write.writer) writers.push_back(seen.write.writer);
    }
    return writers;
  }

  std::size_t writers() const {
    const std::vector<std::uint64_t> all = turns();
    return std::set(all.begin(), all.end()).size();
  }

  bool simultaneous() const {
    const auto overlap = [](const SeenWrite& earlier, const SeenWrite& later) {
      return earlier.write.writer != later.write.writer && later.write.begin < earlier.write.end;
    };
    return std::ranges::adjacent_find(writes, overlap) != writes.end();
  }

  trace::Digest first_value() const {
    return std::ranges::min_element(writes, {}, [](const SeenWrite& seen) { return seen.write.begin; })->write.before;
  }
};

bool races(const Sharing& first, const Sharing& again) {
  if (first.inferred()) {
    return (first.simultaneous() || again.simultaneous()) && first.last().write.after != again.last().write.after;
  }
  const std::vector<std::uint64_t> turns = first.turns();
  const bool alternate = turns.size() > first.writers();
  return first.simultaneous() || again.simultaneous() || turns != again.turns() ||
         (alternate && turns.size() < kFewestFixedTurns);
}

Finding describe_race(const Sharing& sharing) {
  const SeenWrite& last = sharing.last();
  const std::string writers = fmt::format("{} {}", sharing.writers(), last.write.process ? "processes" : "threads");
  const std::string memory = last.write.label.empty() ? "one model" : "'" + last.write.label + "'";
  Finding finding{
      .rule = std::string(kSharedStateRace.id),
      .message =
          sharing.inferred()
              ? fmt::format("{} changes while {} hold it, and ends with other values in a rerun", memory, writers)
              : fmt::format("{} update {} in shared memory, and a rerun gives other results", writers, memory),
      .why = "What each reads depends on what the others have written by then, and that is up to the scheduler.",
      .fix =
          "Have the workers return their updates, and apply those in one place in a fixed order. A lock does not fix "
          "the order.",
      .location = last.place->location,
      .factor = reported_factor(Factor::rerun),
      .evidence = {{"memory", last.write.label}, {"writers", static_cast<std::int64_t>(sharing.writers())}}};
  relate(finding, last.started_at->location, "the workers are started here");
  return finding;
}

class SharedWriteCheck : public Check {
 public:
  using Check::Check;

  void see(const RunInfo& /*run*/, Cursor& cursor, const trace::Event& event) override {
    if (const auto* write = std::get_if<trace::SharedWrite>(&event)) {
      // Observed writes and inferred writes are grouped separately.
      by_memory_[hash_of(write->memory, write->after != 0)].writes.push_back(
          {*write, &cursor.place(write->site), &cursor.place(write->started_at)});
    }
  }

  void end_run(const RunInfo& run, std::span<const Overlap> /*overlaps*/) override {
    for (auto& entry : std::exchange(by_memory_, {})) {
      Sharing& sharing = entry.second;
      std::ranges::sort(sharing.writes, {}, [](const SeenWrite& seen) { return seen.write.end; });
      if (sharing.writers() < 2) continue;
      // Addresses differ between runs, so the memory is identified by a writer and that writer's name for it.
      const trace::SharedWrite& first =
          std::ranges::min_element(sharing.writes, {}, [](const SeenWrite& seen) { return seen.write.writer; })->write;
      const std::uint64_t name = hash_of(first.writer, trace::digest_text(first.label), sharing.inferred());
      by_run_[run.index].try_emplace(name, std::move(sharing));
    }
    if (run.factor == Factor::rerun && run.reference) suspect(by_run_[*run.reference], by_run_[run.index]);
  }

 private:
  using Sharings = std::map<std::uint64_t, Sharing>;

  void suspect(const Sharings& reference, const Sharings& rerun) {
    const Sharing* best = nullptr;
    for (const auto& [name, sharing] : reference) {
      const auto twin = rerun.find(name);
      if (twin == rerun.end() || !races(sharing, twin->second)) continue;
      // An array that differed before its workers started has another cause.
      if (sharing.inferred() && sharing.first_value() != twin->second.first_value()) continue;
      if (best == nullptr || (best->inferred() && !sharing.inferred())) best = &sharing;
    }
    if (best == nullptr) return;
    ledger_.suspect(Suspect::shared_state, std::string(kSharedStateRace.id), describe_race(*best));
  }

  Sharings by_memory_;
  std::map<std::size_t, Sharings> by_run_;
};

// Once memory changes while an op reads it, even an op with equal recorded inputs may differ. So the race's finding
// absorbs the later differences.
bool judge_race(const Comparison& comparison, const Difference& difference, Ledger& ledger) {
  const bool other_cause = ledger.suspects(Suspect::shared_generator) || difference.kind == Difference::Kind::draw ||
                           difference.op_kind == trace::OpKind::arrival;
  if (ledger.find(std::string(kSharedStateRace.id)) != nullptr) {
    return comparison.factor == Factor::rerun || difference.arithmetic() ||
           difference.kind == Difference::Kind::input || difference.kind == Difference::Kind::result;
  }
  return comparison.factor == Factor::rerun && !other_cause && ledger.attribute(Suspect::shared_state);
}

}  // namespace

Rule shared_state_race() { return {kSharedStateRace, make_check<SharedWriteCheck>, judge_race}; }

}  // namespace samebits::audit
