// `samebits run`: one run of a scenario or a program.
#pragma once

#include "src/runner/options.h"
#include "src/runner/process.h"
#include "src/runner/summary.h"
#include "src/runner/targets.h"

namespace samebits::runner {

struct SingleRun {
  RunSettings settings;
  Cell cell;
  std::optional<std::filesystem::path> trace_dir;
  std::optional<std::filesystem::path> checkpoint_dir;  // for a program, its {run_dir}
  Echo echo = Echo::pass_through;
};

// Throws InputError.
RunSummary run_once(const Target& target, const SingleRun& request);

}  // namespace samebits::runner
