// What the user asked of a run or an audit.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "audit/trace/factors.h"
#include "audit/trace/writer.h"
#include "src/script/run_limits.h"

namespace samebits::runner {

// Bad usage or bad input. The message names the file or the option, and the cause.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using trace::Factor;

// The settings that hold for every run of a target.
struct RunSettings {
  std::optional<std::string> numerics;
  std::optional<std::int64_t> seed;
  std::vector<std::pair<std::string, std::string>> params;
  std::optional<std::int64_t> max_steps;
  std::optional<std::int64_t> max_batches;  // of each pass over a program's loaders
  std::uint64_t max_trace_size = trace::kDefaultSizeLimit;
  std::optional<double> timeout;  // seconds, for each run
  bool pin = false;               // `run` gives unseeded generators seeds of its own
  std::string python;             // as --python gives it; empty without that option
  std::string record = "ops";
  bool in_place = false;  // an audited program changes the real files
  script::Limits limits;

  std::string interpreter() const { return python.empty() ? "python3" : python; }
  bool reproducible() const { return numerics == "reproducible"; }
};

// The mode, device and thread count of a run. Empty members keep the target's own choice.
struct Cell {
  std::optional<std::string> mode;
  std::optional<std::string> device;
  std::optional<int> threads;
};

// Runs a program once more, like its baseline but with these environment variables, and hides that run from the rules.
// Returns its traces, or nothing if it failed.
using ExtraRun = std::function<std::optional<std::vector<std::filesystem::path>>(
    std::string_view purpose, const std::map<std::string, std::string>& changes)>;

struct AuditOptions {
  RunSettings settings;
  bool pictures = false;                    // gather the metrics for the report's charts
  std::optional<std::vector<Factor>> vary;  // without it, all that apply
  bool for_lock = false;                    // the gate will write a lock from this audit
  std::vector<std::string> required_devices;
  std::optional<std::int64_t> resume_at;  // a program is stopped after this many steps
  std::optional<std::string> resume_command;
  // Called with the traces of the baseline, and then with those of its plain reruns, while they exist.
  std::function<void(Factor, const std::vector<std::filesystem::path>&)> on_plain_run;
  // Called last in the audit of a program whose baseline finished.
  std::function<void(const ExtraRun&)> with_extra_runs;
  std::optional<std::string> capsule_dir;

  bool names(Factor factor) const { return vary && std::find(vary->begin(), vary->end(), factor) != vary->end(); }
  bool varies(Factor factor) const {
    const trace::FactorRow& row = trace::row_of(factor);
    return vary ? names(row.chosen_by) : !row.on_request;
  }
};

}  // namespace samebits::runner
