// One run of a command that starts Python, with the recorder injected through the environment.
#pragma once

#include <filesystem>

#include "audit/findings/finding.h"
#include "src/isolation/changes.h"
#include "src/runner/options.h"
#include "src/runner/process.h"
#include "src/runner/summary.h"
#include "src/runner/targets.h"

namespace samebits::runner {

struct ProgramRun {
  std::filesystem::path trace_dir;  // absolute, like `run_dir`
  std::filesystem::path run_dir;
  Environment changes;                    // the environment variables that this run's factor changes
  std::optional<std::string> shell_line;  // in place of the target's command
  Echo echo = Echo::nothing;
  Input input = Input::replayed;
  Metrics metrics = Metrics::skip;
  // A folder from Workspace::new_folder that receives the run's writes in place of the real files. Runs with the same
  // layer see each other's files. Without one, or with RunSettings::in_place, the run changes the real files.
  std::filesystem::path layer;
  Observer observer;
};

// A run in place has no `written` and no `remarks`.
struct ProgramSummary : RunSummary {
  std::vector<isolation::WrittenFile> written;  // in the working folder; their bytes last as long as the layer
  std::vector<audit::NotChecked> remarks;       // on files elsewhere, and on what could not be protected
};

// The folder that holds the Python package `samebits`.
std::filesystem::path recorder_sources();

// Throws InputError when the command cannot be started.
ProgramSummary run_program(const Target& target, const RunSettings& settings, const ProgramRun& run);

// The environment that gives a program this mode, device and thread count. Throws InputError for any device but the
// CPU.
Environment cell_environment(const Cell& cell);

// The user's PYTHONHASHSEED if it is a number, else 0. By default Python would pick a new one in each run.
std::uint32_t fixed_hash_seed();

}  // namespace samebits::runner
