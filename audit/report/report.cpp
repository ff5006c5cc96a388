#include "audit/report/report.h"

#include <algorithm>
#include <array>

#include "audit/report/terminal.h"

namespace samebits::report {
namespace {

bool has_finding(const TargetReport& target, audit::Severity at_least) {
  return std::any_of(target.findings.begin(), target.findings.end(),
                     [&](const audit::Finding& finding) { return finding.severity >= at_least; });
}

Status status(const TargetReport& target, audit::Severity fail_on) {
  if (target.bad_input) return Status::bad_input;
  if (has_finding(target, fail_on)) return Status::failed;
  return target.incomplete ? Status::incomplete : Status::passed;
}

}  // namespace

Verdict verdict(const TargetReport& target, audit::Severity fail_on) {
  const Status outcome = status(target, fail_on);
  if (outcome == Status::bad_input || outcome == Status::incomplete) return Verdict::incomplete;
  return outcome == Status::failed || has_finding(target, audit::Severity::warning) ? Verdict::findings
                                                                                    : Verdict::clean;
}

Status status(const Report& report) {
  Status gravest = Status::passed;
  for (const TargetReport& target : report.targets) gravest = std::max(gravest, status(target, report.fail_on));
  return gravest;
}

std::string_view name(audit::Severity severity) {
  return std::array{"note", "warning", "error"}.at(static_cast<std::size_t>(severity));
}

std::string_view name(Ending ending) {
  return std::array{"completed", "stopped", "script-error", "device-error", "crashed", "timed-out", "cut-short"}.at(
      static_cast<std::size_t>(ending));
}

std::string_view name(Verdict verdict) {
  return std::array{"clean", "findings", "incomplete"}.at(static_cast<std::size_t>(verdict));
}

std::string describe(const Failure& failure) {
  if (failure.location.file.empty()) return failure.message;
  return printable(failure.location.text()) + ": " + failure.message;
}

}  // namespace samebits::report
