// Tracks where the training of one run starts again: a trial begins with a fresh model, and a job begins by loading a
// checkpoint.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "audit/read/cursor.h"

namespace samebits::audit {

class Restarts {
 public:
  // `process` is a copy of the cursor's process, and its address must stay valid.
  void see(Cursor& cursor, const Process& process, const trace::Event& event);
  void end_trace();

  // Whether the later step may repeat the earlier one's draws: it is in another trial, or the run restored a checkpoint
  // from before the earlier step.
  bool may_repeat(std::int64_t earlier, std::int64_t later) const;
  bool begins_job(std::int64_t step) const { return restores_.contains(step); }
  // Where a checkpoint was restored between the two steps, or null.
  const Place* restore_between(std::int64_t earlier, std::int64_t later) const;
  // If `first` started without a checkpoint and `job` resumed from a file that `first` wrote, the place of that
  // restore. Otherwise null.
  const Place* continuation(const Process& first, const Process& job) const;

 private:
  static constexpr std::int64_t kStart = std::numeric_limits<std::int64_t>::min();

  struct Trial {
    std::int64_t step = kStart;
    std::uint64_t writes = 0;
  };
  struct Restore {
    const Place* place = nullptr;
    std::int64_t last_kept_step = 0;
  };
  struct Job {
    const Place* restored_at = nullptr;
    std::set<std::string> read;
    std::set<std::string> written;
  };

  void see_write(const trace::Write& write, std::int64_t step);
  void see_checkpoint(Cursor& cursor, const Process& process, const trace::Checkpoint& checkpoint);

  // Of the current trace.
  std::vector<Trial> trials_ = {Trial()};
  std::unordered_map<std::uint32_t, std::int64_t> first_updates_;  // by optimizer
  std::unordered_map<trace::Digest, std::int64_t> saved_after_;    // by the weights

  // The trials, by their first step. Trials with identical writes share a number, and all others have 0.
  std::map<std::int64_t, std::uint64_t> starts_ = {{kStart, 0}};
  std::map<std::int64_t, Restore> restores_;
  std::map<const Process*, Job> jobs_;
};

}  // namespace samebits::audit
