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
  // Runs whose script error is the consequence of a finding, and so no error of usage.
  std::vector<std::size_t> explained_failures;
};

Analysis analyze(std::span<const Run> runs);

// Which results differ between two runs, for planning the next ones.
struct ResultChanges {
  std::set<std::uint64_t> keys;
  bool beyond_text = false;   // more than what is printed or saved
  bool beyond_noise = false;  // more than a library's messages and files
};

ResultChanges compare_results(std::span<const std::filesystem::path> reference,
                              std::span<const std::filesystem::path> other);

// What the rules make of two recorded runs. Nothing unless they are meant to agree, as those of two seeds are not.
std::vector<Finding> judge_pair(std::span<const std::filesystem::path> left,
                                std::span<const std::filesystem::path> right);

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
