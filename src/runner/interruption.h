// The partial report of an audit that Ctrl-C interrupted.
#pragma once

#include "src/runner/process.h"
#include "src/runner/run_log.h"

namespace samebits::runner {

// An interruption that came after some runs had finished. `report` holds what those proved.
struct InterruptedAudit : Interrupted {
  InterruptedAudit(const Interrupted& cause, report::TargetReport partial)
      : Interrupted(cause), report(std::move(partial)) {}

  report::TargetReport report;
};

// Returns `plan()`. If that is interrupted, the rules first judge the finished runs in `log`, while their traces still
// exist.
template <class Plan>
report::TargetReport keeping_finished_runs(RunLog& log, const Plan& plan) {
  try {
    return plan();
  } catch (const Interrupted& interruption) {
    if (log.rows().empty()) throw;
    report::TargetReport partial = log.finish();
    partial.incomplete = true;
    partial.not_checked.insert(partial.not_checked.begin(), {"the remaining runs", "the audit was interrupted"});
    throw InterruptedAudit(interruption, std::move(partial));
  }
}

}  // namespace samebits::runner
