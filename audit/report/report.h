// The outcome of an audit, as every format renders it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "audit/findings/finding.h"

namespace samebits::report {

enum class Ending : std::uint8_t { completed, stopped, script_error, device_error, crashed, timed_out, cut_short };

struct Failure {
  std::string message;
  audit::Location location;  // without a file when the cause has no place
};

// How much of the target one run saw.
struct Coverage {
  std::int64_t processes = 0;
  std::int64_t steps = 0;   // of the process that took most
  std::int64_t epochs = 0;  // passes over one loader that were trained on
  std::int64_t draws = 0;
  std::int64_t results = 0;
  bool stopped = false;  // --max-steps ended it
  bool of_program = false;
  bool worked = false;  // it drew, computed, stepped, saved something or printed a number
  bool evaluated = false;
  bool saved = false;
};

// One row of the run matrix.
struct RunRecord {
  std::string factor;
  std::optional<std::size_t> reference;  // the row that it is compared with
  std::string mode;
  std::string device;
  std::optional<int> threads;
  std::string digest;  // empty unless the run succeeded
  Ending ending = Ending::completed;
  Failure failure;
  std::string last_output;       // of a run that failed
  bool failed_in_child = false;  // so that the last output is a launcher's, and no longer about the cause
  Coverage coverage;
  std::vector<audit::NotChecked> lapses;     // crashed workers and serious gaps, which make the audit incomplete
  std::vector<audit::NotChecked> uncovered;  // arithmetic that voids the promise of reproducible numerics

  std::vector<std::string> varied;  // all the factors of a run that varies several at once

  bool succeeded() const { return ending == Ending::completed || ending == Ending::stopped; }
};

struct Point {
  std::int64_t step = 0;
  double value = 0;
};

// A metric in one run, and in the later runs that have the same bits.
struct Curve {
  std::vector<std::size_t> runs;
  std::vector<Point> values;
  // Against the first run's reference.
  std::optional<std::int64_t> parts_at;
  std::vector<Point> distance;
};

struct MetricHistory {
  std::string name;
  bool averaged = false;  // a step has several values, and its point is their mean
  std::vector<Curve> curves;
};

struct TargetReport {
  std::string target;
  std::vector<RunRecord> runs;
  std::vector<audit::Finding> findings;
  std::vector<audit::NotChecked> not_checked;
  bool incomplete = false;
  bool lacks_device = false;           // one that the user required
  std::optional<Failure> bad_input;    // the target itself is at fault
  std::optional<Coverage> coverage;    // of the baseline
  std::vector<MetricHistory> metrics;  // only for a format with pictures
};

enum class Verdict : std::uint8_t { clean, findings, incomplete };

// In the order of precedence: of several, the last applies.
enum class Status : std::uint8_t { passed, incomplete, failed, bad_input };

struct Report {
  std::vector<TargetReport> targets;
  audit::Severity fail_on = audit::Severity::error;
};

// A warning is never clean, even where it does not fail the audit.
Verdict verdict(const TargetReport& target, audit::Severity fail_on);
Status status(const Report& report);

std::string_view name(audit::Severity severity);
std::string_view name(Ending ending);
std::string_view name(Verdict verdict);

// "file:line: message", or as much of it as is known.
std::string describe(const Failure& failure);

}  // namespace samebits::report
