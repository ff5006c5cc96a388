// What the runner itself needs to know from the traces of one run. The rules do the judging.
#pragma once

#include <filesystem>
#include <span>

#include "audit/report/report.h"
#include "audit/trace/events.h"

namespace samebits::runner {

struct StepMetric {
  std::int64_t step = 0;
  trace::Metric metric;
};

struct RunSummary {
  report::RunRecord record;         // all but its factor and reference
  std::vector<StepMetric> metrics;  // of the first process that has results, and only if asked for
  std::vector<std::int64_t> saves;  // the steps that checkpoints were saved after
  std::int64_t last_step = trace::kSetupStep;
  bool restored = false;
};

enum class Metrics : std::uint8_t { skip, keep };

// The traces of the processes that are not helpers, sorted by process name.
std::vector<std::filesystem::path> principal_traces(std::span<const std::filesystem::path> traces);

RunSummary summarize(std::span<const std::filesystem::path> traces, Metrics metrics = Metrics::skip);

}  // namespace samebits::runner
