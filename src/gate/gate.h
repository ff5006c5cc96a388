// Audits one target, and compares the outcome with its entry in the lock.
#pragma once

#include "audit/report/report.h"
#include "src/gate/lock.h"
#include "src/runner/options.h"
#include "src/runner/targets.h"

namespace samebits::gate {

// Which targets' digests are locked and compared. `portable` means those that hold on every machine.
enum class Coverage : std::uint8_t { all, portable, none };

struct Options {
  runner::AuditOptions audit;
  std::filesystem::path lock_file = "samebits.lock";
  // Whether the lock is that of a project in another folder. The same command may mean another program there.
  bool lock_is_elsewhere = false;
  audit::Severity fail_on = audit::Severity::error;
  Coverage digests = Coverage::all;
};

// Both functions return the accepted findings as notes, and report anything else that fails the gate as a finding.
report::TargetReport check(const runner::Target& target, const Options& options, const Lock& lock);
// Adds the target's new entry to `changes`, unless its audit was incomplete or its digests differ on a rerun.
report::TargetReport relock(const runner::Target& target, const Options& options, Lock& changes);

}  // namespace samebits::gate
