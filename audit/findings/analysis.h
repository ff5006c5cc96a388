// The entry to the rules: recorded runs in, findings out.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "audit/findings/finding.h"
#include "audit/read/run.h"

namespace samebits::audit {

struct Analysis {
  std::vector<Finding> findings;  // one per cause, gravest first
  std::vector<NotChecked> not_checked;
  std::vector<ProbeRequest> probe_requests;
  std::vector<ReplayRequest> replay_requests;  // the findings are provisional until these are answered
  bool cut_short = false;                      // some trace has no end
  // Runs whose script error is the consequence of a finding, and so is not a usage error.
  std::vector<std::size_t> explained_failures;
};

Analysis analyze(std::span<const Run> runs);

// Which results differ between two runs, for planning the next ones.
struct ResultChanges {
  std::set<std::uint64_t> keys;
  bool beyond_text = false;   // a result other than printed text or saved data differs
  bool beyond_noise = false;  // a result other than buffers and a library's messages and files differs
};

ResultChanges compare_results(std::span<const std::filesystem::path> reference,
                              std::span<const std::filesystem::path> other);

// The rules' findings about two recorded runs. Empty if the runs are not expected to agree, as with two seeds.
std::vector<Finding> judge_pair(std::span<const std::filesystem::path> left,
                                std::span<const std::filesystem::path> right);

struct RuleManual {
  std::string_view id;
  std::string_view summary;   // one line
  std::string_view severity;  // "error", or a phrase that says when each severity applies
  std::string_view explanation;
  std::string_view faulty_example;
  std::string_view repaired_example;
};

std::vector<RuleManual> rule_manuals();

}  // namespace samebits::audit
