// The entry to the rules: recorded runs in, findings out.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "audit/findings/finding.h"
#include "audit/trace/events.h"
#include "audit/trace/factors.h"

namespace samebits::audit {

using trace::Factor;

struct Run {
  // What it changes from its reference. A resumed run holds only what came after the restore.
  Factor factor = Factor::baseline;
  std::optional<std::size_t> reference;  // an earlier run
  std::vector<std::filesystem::path> traces;
};

// The origin of a difference was not probed: replay `run` and probe this op.
struct ProbeRequest {
  std::size_t run = 0;
  std::int64_t step = 0;
  trace::Identity identity = 0;
};

struct Analysis {
  std::vector<Finding> findings;  // one per cause, gravest first
  std::vector<NotChecked> not_checked;
  std::vector<ProbeRequest> probe_requests;
  bool cut_short = false;  // some trace has no end
  // Runs whose script error is the consequence of a finding, and so no error of usage.
  std::vector<std::size_t> explained_failures;
};

Analysis analyze(std::span<const Run> runs);

// Where two runs part.
struct RunDiff {
  bool same = true;
  bool cut_short = false;
  std::vector<std::string> differing_settings;  // "mode: graph, eager"
  std::optional<std::int64_t> step;
  Location location;
  std::string summary;            // the first difference, and whether its inputs agreed
  std::vector<Finding> findings;  // what the rules make of it
};

RunDiff compare_runs(std::span<const std::filesystem::path> left, std::span<const std::filesystem::path> right);

struct RuleManual {
  std::string_view id;
  std::string_view summary;   // one line
  std::string_view severity;  // "error", or when it is which
  std::string_view explanation;
  std::string_view faulty_example;
  std::string_view repaired_example;
};

std::vector<RuleManual> rule_manuals();

}  // namespace samebits::audit
