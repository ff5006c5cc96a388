// One side of a `diff`, and its runs.
#pragma once

#include <set>

#include "audit/report/report.h"
#include "src/runner/git.h"
#include "src/runner/options.h"
#include "src/runner/progress.h"
#include "src/runner/targets.h"
#include "src/runner/workspace.h"

namespace samebits::diff {

struct Version {
  std::string name;
  runner::Target target;
  runner::RunSettings settings;
  std::optional<std::string> shell_line;
  std::optional<runner::Revision> revision;
};

enum class Clock : std::uint8_t { record, replay, vary };

struct RunRequest {
  std::string_view purpose;
  std::set<std::int64_t> flow_steps;
  Clock clock = Clock::replay;
  bool only_flow_steps = false;  // the run ends after them
  std::filesystem::path values;
  std::filesystem::path saves;
  std::filesystem::path splices;
};

struct FinishedRun {
  runner::Traces traces;
  report::RunRecord record;
  std::vector<audit::NotChecked> remarks;
};

class VersionRunner {
 public:
  VersionRunner(const Version& version, runner::Workspace& workspace, runner::Progress& progress)
      : version_(version), workspace_(workspace), progress_(progress), readings_(workspace.new_folder("clock")) {}

  // Throws runner::InputError for a scenario's own errors.
  FinishedRun run(const RunRequest& request);

 private:
  runner::Observer watch(const RunRequest& request, const runner::RunSettings& settings,
                         const std::filesystem::path& traces);
  FinishedRun run_scenario(const RunRequest& request, const runner::RunSettings& settings);
  FinishedRun run_program(const RunRequest& request, const runner::RunSettings& settings);

  const Version& version_;
  runner::Workspace& workspace_;
  runner::Progress& progress_;
  std::filesystem::path readings_;
};

}  // namespace samebits::diff
