// Runs one scenario script in this process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "audit/trace/events.h"
#include "src/script/run_limits.h"

namespace samebits::script {

struct RunOptions {
  std::string file;
  std::string mode = "graph";
  std::string device = "cpu";
  int threads = 2;
  // These three override the script's header.
  std::optional<std::string> numerics;
  std::optional<std::int64_t> seed;
  std::vector<std::pair<std::string, std::string>> params;
  std::optional<std::int64_t> max_steps;  // ends the run, as `stopped`, before that step

  std::optional<std::filesystem::path> trace_file;
  bool probe = true;                     // with a trace: check ops in place, on a thinning schedule
  std::vector<std::uint64_t> perturbed;  // handles of the draws that are to give other values
  bool pin = false;                      // without any seed, kernels get fixed ones in place of entropy
  std::vector<std::pair<std::int64_t, trace::Identity>> probe_at;  // (step, identity): probed whatever the schedule
  std::optional<std::filesystem::path> capture_dir;                // where those ops are left, as capsules

  // For `diff`: see engine::DataflowOptions.
  std::set<std::int64_t> flow_steps;
  std::filesystem::path flow_values;
  std::filesystem::path flow_saves;
  std::filesystem::path flow_splices;
  std::optional<std::filesystem::path> data_folder;  // may be read like the scenario's own, whose links lead there

  // Where the script's checkpoints are kept. Without it saves are only recorded, and there is nothing to restore.
  std::optional<std::filesystem::path> checkpoint_dir;
  std::optional<std::int64_t> stop_after_step;  // ends the run, as `stopped`, once that step is over

  Limits limits;
  // With a note, the whole process is ended when it outgrows `limits.memory` or outlasts `timeout`, in seconds.
  std::optional<std::filesystem::path> overrun_note;
  std::optional<double> timeout;

  std::function<void(std::string_view)> print;  // the script's own output, line ends included
};

struct MetricRecord {
  std::int64_t step = 0;  // -1 in the set-up
  std::string name;
  std::string dtype;
  std::vector<std::int64_t> shape;
  std::vector<double> values;
  std::vector<std::int64_t> integers;  // for int64, whose values a double cannot all hold
};

struct RunResult {
  trace::End end;  // the outcome and the digest; for an error the file, line and cause
  std::vector<MetricRecord> metrics;
};

// The script's faults and the device's come back in `end`. Throws trace::Error when the trace or a
// checkpoint cannot be written.
RunResult run_scenario(const RunOptions& options);

}  // namespace samebits::script
