// Turns findings at an op into capsules: replays the run to capture the op, and has a child shrink it.
#pragma once

#include <filesystem>

#include "audit/report/report.h"
#include "src/runner/options.h"
#include "src/runner/targets.h"

namespace samebits::runner {

// The internal command that shrinks a captured op. Its arguments are CAPTURED FOLDER REFERENCE_THREADS FAULT...
// This command, or the PyTorch recorder, leaves the files named below in FOLDER.
constexpr std::string_view kShrinkCommand = "__shrink";
constexpr std::string_view kStagedStem = "capsule";
constexpr std::string_view kOwnValuesFile = "own-values";  // the numbers of the inputs that are not synthetic
constexpr std::string_view kRefusalFile = "refusal";       // written instead, with the reason why there is no capsule

// Writes the capsules and names each in its finding. Without --capsules, the findings' repairs mention it.
void add_capsules(const Target& target, const AuditOptions& options, report::TargetReport& report);

}  // namespace samebits::runner
