// One run of a scenario, in a child process.
#pragma once

#include <filesystem>

#include "src/runner/options.h"
#include "src/runner/process.h"
#include "src/runner/summary.h"
#include "src/runner/targets.h"

namespace samebits::runner {

// The internal command that the child executes. It writes its metrics and its end to a small trace of their own, so
// that a run needs no full trace in order to have a result.
constexpr std::string_view kReplayCommand = "__replay";
constexpr std::string_view kScenarioTraceName = "main.sbtrace";
constexpr int kDefaultThreads = 2;
constexpr double kDefaultTimeout = 600;  // seconds

struct ScenarioRun {
  std::string mode = "graph";
  std::string device = "cpu";
  int threads = kDefaultThreads;
  std::filesystem::path result_file;
  Metrics metrics = Metrics::skip;
  std::optional<std::filesystem::path> trace_file;
  std::optional<std::filesystem::path> checkpoint_dir;
  std::optional<std::int64_t> stop_after_step;
  std::vector<std::pair<std::int64_t, trace::Identity>> probe_at;
  Echo echo = Echo::nothing;
};

// Throws InputError under --untrusted for any target but a scenario, since only that has a sandbox.
void check_trust(const Target& target, const RunSettings& settings);
// Throws InputError for a path that contains a symbolic link, which in an untrusted checkout could lead anywhere.
void refuse_links(const std::filesystem::path& path);

Command scenario_command(const std::string& file, const RunSettings& settings, const ScenarioRun& run);

RunSummary scenario_result(const ScenarioRun& run, const Exit& exit);

}  // namespace samebits::runner
