// Audits one target: plans its runs, executes them and has the rules judge their traces.
#pragma once

#include "audit/report/report.h"
#include "src/runner/options.h"
#include "src/runner/targets.h"

namespace samebits::runner {

// Any problem with the target is returned in its report. Throws Interrupted.
report::TargetReport audit_target(const Target& target, const AuditOptions& options);

// What `audit_target` calls for each kind of target.
report::TargetReport audit_scenario(const Target& target, const AuditOptions& options);
report::TargetReport audit_program(const Target& target, const AuditOptions& options);
report::TargetReport audit_recorded(const Target& target, const AuditOptions& options);

}  // namespace samebits::runner
