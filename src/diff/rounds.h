// Judges the data flow of two runs, and runs B again with A's values until nothing more can be learnt by it.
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
  // Has the next run of A save all that the latest judgement may need.
  void add_saves(RunRequest& request);
  // Gives what kept it from going on to the end, if anything did.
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
