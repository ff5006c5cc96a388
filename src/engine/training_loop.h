// The step counter, and the checkpoints from which a new process can resume it.
#pragma once

#include <filesystem>

#include "src/engine/session.h"

namespace samebits::engine {

struct LoopOptions {
  std::optional<std::int64_t> max_steps;
  std::optional<std::int64_t> stop_after_step;
  std::optional<std::filesystem::path> checkpoint_dir;
};

// The run has made as many steps as it was asked to.
struct Stop : std::exception {};

class TrainingLoop {
 public:
  TrainingLoop(Session& session, LoopOptions options) : session_(session), options_(std::move(options)) {}

  // Ends the current step and begins the next, if the loop has one left. Counts `remaining` down, also for the steps
  // that a restored checkpoint covers, which are skipped. Throws Stop.
  std::optional<std::int64_t> advance(std::int64_t& remaining);
  void end_step();

  void save(const std::string& name, std::span<const Variable* const> variables, SiteId site);
  // The last step that the checkpoint covers, or nothing when there is none.
  std::optional<std::int64_t> restore(const std::string& name, SiteId site);

 private:
  std::filesystem::path file_of(const std::string& name) const;
  void record_checkpoints(bool restored);

  Session& session_;
  LoopOptions options_;
  std::int64_t next_step_ = 0;
  std::int64_t restored_step_ = trace::kSetupStep;
  std::vector<trace::Checkpoint> unrecorded_;  // their state is recorded at the boundary between two steps
};

}  // namespace samebits::engine
