// Reads each trace of a run once, for the checks and for a summary that comparisons start from.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "audit/findings/rule.h"

namespace samebits::audit {

struct RecordedTrace {
  std::filesystem::path file;
  Process process;
  std::uint64_t fingerprint = 0;  // of all that is compared: equal traces need no alignment
};

struct RecordedRun {
  RunInfo info;
  std::string target;
  std::vector<RecordedTrace> traces;
  bool cut_short = false;
};

// What the headers say, with no traces read yet.
RecordedRun describe_run(const Run& run);

RecordedRun read_run(const Run& run, std::size_t index, std::span<const std::unique_ptr<Check>> checks,
                     Catalog& catalog, Ledger& ledger);

}  // namespace samebits::audit
