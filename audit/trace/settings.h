// What the settings in a trace's header mean.
#pragma once

#include "audit/trace/events.h"

namespace samebits::trace {

// Runs that differ in such a setting are meant to differ.
inline bool defines_experiment(std::string_view name) {
  return name.starts_with("seed") || name.starts_with("param") || name == "numerics" || name == "max-steps" ||
         name == "max-batches";
}

// Empty when there is none of that name.
inline std::string setting(const Settings& settings, const std::string& name) {
  const auto found = settings.find(name);
  return found == settings.end() ? "" : found->second;
}

// The runner writes this trace when a run has ended: what the run's files then hold.
inline constexpr const char* kFilesRole = "files";
inline bool holds_files(const Header& header) { return setting(header.settings, "role") == kFilesRole; }

// Loader and pool workers are killed routinely, so their traces need no end.
inline bool is_helper(const Header& header) {
  return header.worker >= 0 || setting(header.settings, "role") == "helper" || holds_files(header);
}

}  // namespace samebits::trace
