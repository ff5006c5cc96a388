// What the settings in a trace's header mean.
#pragma once

#include "audit/trace/events.h"

namespace samebits::trace {

// True for settings that define the experiment: runs that differ in one are expected to give different results.
inline bool defines_experiment(std::string_view name) {
  return name.starts_with("seed") || name.starts_with("param") || name == "numerics" || name == "max-steps" ||
         name == "max-batches";
}

// The setting's value, or empty if there is no such setting.
inline std::string setting(const Settings& settings, const std::string& name) {
  const auto found = settings.find(name);
  return found == settings.end() ? "" : found->second;
}

// The role of the extra trace that the runner writes after a run, with the contents of the files that the run left.
inline constexpr const char* kFilesRole = "files";
inline bool holds_files(const Header& header) { return setting(header.settings, "role") == kFilesRole; }

// A helper is a loader's or a pool's worker, or the trace of files. Workers are killed routinely, so a helper's trace
// need not have an End event.
inline bool is_helper(const Header& header) {
  return header.worker >= 0 || setting(header.settings, "role") == "helper" || holds_files(header);
}

}  // namespace samebits::trace
