// A run as the rules see it.
#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "audit/read/cursor.h"
#include "audit/read/run.h"

namespace samebits::audit {

// What is known of a run once its headers have been read.
struct RunInfo {
  std::size_t index = 0;
  Factor factor = Factor::baseline;
  std::optional<std::size_t> reference;
  trace::Settings settings;
  bool python = false;
  bool pinned = false;  // it has the entropy and the clock of its reference
  bool shares_files = true;
  bool reads_clock = false;  // known only once its events have been read
  bool uncovered = false;    // also known only then: some of its arithmetic was outside reproducible numerics
  std::uint32_t revision = 0;

  bool reproducible() const { return !uncovered && trace::setting(settings, "numerics") == "reproducible"; }
};

struct RecordedTrace {
  std::filesystem::path file;
  Process process;
  std::uint64_t fingerprint = 0;  // a hash of everything that is compared: equal traces need no alignment
};

struct RecordedRun {
  RunInfo info;
  std::string target;
  std::vector<RecordedTrace> traces;
  bool cut_short = false;
};

// What the headers say, with no traces read yet.
RecordedRun describe_run(const Run& run);

// By process name. Helper processes are left out: the scheduler decides which of them gets a task, and their output
// shows up in the other processes anyway.
std::multimap<std::string, const RecordedTrace*> compared_traces(const RecordedRun& run);

}  // namespace samebits::audit
