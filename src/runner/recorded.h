// Decides which recorded traces are parts of one run, and which are runs to compare.
#pragma once

#include "src/runner/targets.h"

namespace samebits::runner {

// Adds `traces`, which came from `path`, to the first of these that fits:
// - a run in `targets` that lacks their ranks or processes;
// - a target with the same script, seed and parameters, as one more run;
// - a new target.
void add_recording(std::vector<Target>& targets, const std::string& path, const Traces& traces);

}  // namespace samebits::runner
