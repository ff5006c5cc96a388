// The rounds of splices, which find the causes that hide behind the first.
//
// A splice gives one input of one of B's ops the value that its twin had in A. That removes a known difference, so that
// the ops downstream can be judged (audit/changes/flow_graph.h). In each round:
// 1. The data flows of A and B are aligned and judged. The judgement lists the splices that it wants.
// 2. If some of those values are not on disk yet, A runs again and saves them.
// 3. B runs again, as far as the last recorded step, with all the splices so far. Its new data flow replaces the old.
//
// Splices only accumulate, and nodes that were paired once stay paired. The rounds end when nothing is left to judge,
// when no new splice is wanted, or at the limit on rounds. Values beyond the limit on disk space are not spliced.
// Either limit is reported as not checked.
#pragma once

#include "audit/changes/flow_judge.h"
#include "audit/changes/stream_shifts.h"
#include "src/diff/version.h"

namespace samebits::diff {

using changes::Both;
using changes::kA;
using changes::kB;

class Rounds {
 public:
  Rounds(audit::Catalog& catalog, runner::Workspace& workspace)
      : catalog_(catalog), workspace_(workspace), values_(workspace.new_folder("values")) {}

  void read(std::size_t side, const runner::Traces& traces);
  bool has_flow() const;
  Both<changes::Digests> unused_draws() const;
  Both<trace::Environment> environments() const;
  std::vector<audit::NotChecked> gaps() const;

  const changes::Judgement& judge();
  const changes::Judgement& judgement() const { return judgement_; }
  // Makes the next run of A save all the values that the latest judgement may need.
  void add_saves(RunRequest& request);
  // Runs the rounds. Returns the reason if they could not be completed.
  std::optional<audit::NotChecked> splice_on(Both<VersionRunner>& runners, const std::set<std::int64_t>& steps);

 private:
  using Key = std::pair<trace::Identity, std::uint64_t>;

  std::filesystem::path write_plan(const std::map<Key, std::uint64_t>& plan);

  audit::Catalog& catalog_;
  runner::Workspace& workspace_;
  std::filesystem::path values_;
  Both<std::vector<changes::ProcessFlow>> flows_;  // by rank
  std::unordered_map<trace::Identity, trace::Identity> pairs_;
  changes::Judgement judgement_;
  std::set<std::uint64_t> saved_;
  std::set<std::uint64_t> too_large_;
  std::uint64_t saved_bytes_ = 0;
  std::map<Key, std::uint64_t> spliced_;
};

}  // namespace samebits::diff
