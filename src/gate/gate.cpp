#include "src/gate/gate.h"

#include <fmt/format.h>

#include "audit/report/source.h"
#include "audit/report/terminal.h"
#include "audit/trace/settings.h"
#include "ops/numerics_version.h"
#include "src/gate/environment.h"
#include "src/gate/manuals.h"
#include "src/gate/program_results.h"
#include "src/gate/version1.h"
#include "src/runner/audit.h"
#include "src/runner/git.h"
#include "src/runner/interruption.h"

namespace samebits::gate {
namespace {

using audit::Finding;
using audit::Severity;
using report::TargetReport;
using runner::Target;

constexpr const char* kDigests = "the digests";
constexpr const char* kNoResults = "the run has no metric, variable or output";

struct Audited {
  TargetReport report;
  std::vector<std::pair<trace::Factor, Results>> plain_runs;  // the baseline, then its reruns
  std::optional<Transients> transients;                       // in the baseline's text, if they could be identified

  const Results& baseline() const { return plain_runs.front().second; }
  Results lockable(const Results& run) const { return transients ? with_text(run, *transients) : run; }
};

// Identifying timings takes an extra run. Without `run_again`, as for recorded traces, text can be locked only if the
// program never read the clock.
void find_transients(Audited& audited, const runner::ExtraRun& run_again) {
  const Results& baseline = audited.baseline();
  if (baseline.text.empty()) return;
  if (!run_again) {
    if (!baseline.reads_clock) audited.transients.emplace(baseline.text, baseline.text);
    return;
  }
  const auto& [variable, value] = trace::row_of(trace::Factor::clock).environment.front();
  const auto traces = run_again("clock", {{std::string(variable), std::string(value)}});
  if (!traces) return;
  // If the delays trip a time limit and change the other results, the run cannot tell which words are timings.
  const Results delayed = read_all_results(*traces);
  if (!first_change(condense(baseline), delayed)) audited.transients.emplace(baseline.text, delayed.text);
}

// `locked` is what the results will be compared with, if anything.
Audited audit_with_results(const Target& target, runner::AuditOptions options, bool wants_digests,
                           const Digests* locked) {
  Audited audited;
  const bool version1 = locked != nullptr && !locked->totals;
  options.on_plain_run = [&](trace::Factor factor, const runner::Traces& traces) {
    audited.plain_runs.emplace_back(factor, version1 ? read_results(traces) : read_all_results(traces));
  };
  options.with_extra_runs = [&](const runner::ExtraRun& run_again) {
    if (!wants_digests || audited.plain_runs.empty() || audited.baseline().header.producer != "python") return;
    if (!version1) return find_transients(audited, run_again);
    audited.plain_runs.front().second = as_in_version1(*locked, audited.baseline(), run_again);
  };
  audited.report = runner::audit_target(target, options);
  if (target.kind != Target::Kind::recorded || audited.report.bad_input) return audited;
  for (std::size_t row = 0; row < std::min(target.runs.size(), audited.report.runs.size()); ++row) {
    const report::RunRecord& run = audited.report.runs[row];
    if (row == 0 || (run.factor == "rerun" && run.reference == 0U))
      options.on_plain_run(trace::Factor::rerun, target.runs[row]);
  }
  options.with_extra_runs({});
  return audited;
}

void note_unlocked_text(Audited& audited) {
  if (audited.transients || audited.baseline().text.empty()) return;
  audited.report.not_checked.push_back(
      {"the digests of printed and written results",
       "they are told from timings by a run with a slowed clock, and that run failed or "
       "computed other results"});
}

// A script error counts too. Unless it was rejected as bad input, a finding explains it, and every run ends at the same
// place.
bool ran_its_course(const report::RunRecord& run) {
  return run.succeeded() || run.ending == report::Ending::script_error;
}

// A script error that a finding explains is accepted with that finding, and does not make the audit incomplete.
void excuse_explained_failures(TargetReport& report) {
  const auto succeeded = [](const report::RunRecord& run) { return run.succeeded(); };
  if (std::all_of(report.runs.begin(), report.runs.end(), ran_its_course) &&
      !std::all_of(report.runs.begin(), report.runs.end(), succeeded) && !report.lacks_device) {
    report.incomplete = false;
  }
}

Key key_of(const Target& target, const Options& options) {
  const runner::RunSettings& settings = options.audit.settings;
  Key key{target.command.empty() ? path_in_lock(options.lock_file, target.name) : report::printable(target.name)};
  if (!target.command.empty() && options.lock_is_elsewhere) {
    key.target += fmt::format(" (in {})", path_in_lock(options.lock_file, "."));
  }
  if (settings.seed) key.options["seed"] = std::to_string(*settings.seed);
  if (settings.numerics) key.options["numerics"] = *settings.numerics;
  if (settings.max_steps) key.options["max-steps"] = std::to_string(*settings.max_steps);
  if (settings.max_batches && target.kind == Target::Kind::program) {
    key.options["max-batches"] = std::to_string(*settings.max_batches);
  }
  for (const auto& [name, value] : settings.params) {
    key.options["param." + report::printable(name)] = report::printable(value);
  }
  return key;
}

trace::Settings settings_of(const Results& results) {
  trace::Settings settings;
  for (const char* name : {"seed", "numerics"}) {
    const std::string value = trace::setting(results.header.settings, name);
    if (!value.empty()) settings[name] = report::printable(value);
  }
  return settings;
}

std::string describe(const trace::Settings& options) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : options) {
    parts.push_back(name.starts_with("param.") ? fmt::format("--param {}={}", name.substr(name.find('.') + 1), value)
                                               : fmt::format("--{} {}", name, value));
  }
  return parts.empty() ? "no options" : report::joined(parts, " ");
}

Accepted identify(const Finding& finding, const Options& options) {
  const std::string& file = finding.location.file;
  return {file.empty() ? "" : path_in_lock(options.lock_file, file),
          report::printable(report::bare_code(finding.location)), finding.rule, finding.severity};
}

// Each accepted entry excuses one finding of at most its severity. So a copy of a faulty line counts as a new finding.
void accept(TargetReport& report, std::vector<Accepted> accepted, const Options& options) {
  std::vector<Finding> kept;
  for (Finding& finding : report.findings) {
    const Accepted identity = identify(finding, options);
    const auto match = std::find_if(accepted.begin(), accepted.end(), [&](const Accepted& one) {
      return one.rule == identity.rule && one.file == identity.file && one.code == identity.code &&
             one.severity >= identity.severity;
    });
    if (match != accepted.end()) {
      accepted.erase(match);
      if (options.fail_on == Severity::note) {  // even as a note it would fail
        report.not_checked.push_back({fmt::format("{} in {}", finding.rule, identity.file), "the lock accepts it"});
        continue;
      }
      finding.evidence_lines.push_back(fmt::format("the lock accepts this {}", report::name(finding.severity)));
      finding.evidence.push_back({"accepted", true});
      finding.severity = Severity::note;
    }
    kept.push_back(std::move(finding));
  }
  std::stable_sort(kept.begin(), kept.end(),
                   [](const Finding& a, const Finding& b) { return a.severity > b.severity; });
  report.findings = std::move(kept);
  for (const Accepted& one : accepted) {
    report.not_checked.push_back({fmt::format("the accepted {} at `{}`", one.rule, one.code),
                                  "this audit did not find it; if it is repaired, --update drops it from the lock"});
  }
}

// Code scanning hides results that have no file. A command has no file of its own, so the lock file is used.
void add_error(TargetReport& report, const Target& target, const Options& options, Finding finding) {
  if (finding.location.file.empty()) {
    finding.location = {target.command.empty() ? target.name : options.lock_file.string()};
  }
  report.findings.insert(report.findings.begin(), std::move(finding));
}

Finding not_locked(const Key& key, const Lock& lock) {
  Finding finding{.rule = kNotLocked,
                  .message = fmt::format("the lock has no entry for {} with {}", key.target, describe(key.options)),
                  .why = "The target is new or has moved, or it was locked with another seed or other parameters.",
                  .fix = "Run the same command with --update, and commit the lock."};
  for (auto other = lock.lower_bound({key.target}); other != lock.end() && other->first.target == key.target; ++other) {
    finding.evidence_lines.push_back("it is locked with " + describe(other->first.options));
  }
  return finding;
}

// Why a run's digests are neither locked nor compared; empty when they are.
std::string why_uncovered(bool portable, Coverage coverage) {
  if (coverage == Coverage::none) return "--digests none leaves them out";
  if (coverage == Coverage::portable && !portable)
    return "they depend on the machine, and --digests portable leaves them out";
  return "";
}

bool may_cover_program(const Options& options) {
  return why_uncovered(options.audit.settings.reproducible(), options.digests).empty();
}

std::vector<std::string> obstacles(const Entry& entry, const Results& results, const Target& target) {
  std::vector<std::string> found;
  if (!entry.environment.empty()) {
    found = differences(entry.environment, environment_of(results, target.kind != Target::Kind::recorded));
  }
  const bool our_arithmetic = results.header.producer == "scenario" || entry.settings.contains("numerics");
  if (our_arithmetic && entry.numerics_version != ops::kNumericsVersion) {
    found.push_back(fmt::format("the numerics version is {} in the lock and {} here", entry.numerics_version,
                                ops::kNumericsVersion));
  }
  return found;
}

// The `diff` command against the commit that last wrote the lock. Empty under --untrusted, where git must not run.
std::optional<std::string> explaining_command(const Target& target, const Options& options) {
  const runner::RunSettings& settings = options.audit.settings;
  if (target.kind == Target::Kind::recorded || settings.limits.untrusted) return std::nullopt;
  const std::optional<std::string> commit = runner::last_commit_of(options.lock_file);
  if (!commit) return std::nullopt;
  std::string line = "samebits diff --rev " + *commit;
  const auto pass = [&](std::string_view option, const auto& value) {
    line += fmt::format(" --{} {}", option, runner::shell_word(fmt::format("{}", value)));
  };
  if (settings.numerics) pass("numerics", *settings.numerics);
  if (settings.seed) pass("seed", *settings.seed);
  if (settings.max_steps) pass("max-steps", *settings.max_steps);
  if (settings.max_batches) pass("max-batches", *settings.max_batches);
  if (!settings.python.empty()) pass("python", settings.python);
  for (const auto& [name, value] : settings.params) pass("param", fmt::format("{}={}", name, value));
  if (target.command.empty()) return line + " " + runner::shell_word(target.name);
  line += " --";
  for (const std::string& word : target.command) line += " " + runner::shell_word(word);
  return line;
}

void compare_digests(Audited& audited, const Entry& entry, const Target& target, const Options& options) {
  TargetReport& report = audited.report;
  const auto leave_out = [&](std::string why) { report.not_checked.push_back({kDigests, std::move(why)}); };
  if (!entry.digests) return leave_out("the lock holds only the findings of this target");
  if (std::string why = why_uncovered(entry.environment.empty(), options.digests); !why.empty()) return leave_out(why);
  if (audited.plain_runs.empty() || report.runs.empty() || !ran_its_course(report.runs.front())) {
    report.incomplete = true;
    return leave_out("the baseline did not finish");
  }
  const Results results = audited.lockable(audited.baseline());
  if (const std::vector<std::string> found = obstacles(entry, results, target); !found.empty()) {
    report.incomplete = true;
    return leave_out(
        fmt::format("they cannot be compared in another environment: {}. Run the gate where the lock was "
                    "written, or with --digests portable, or --update it here",
                    report::joined(found, "; ")));
  }
  if (target.kind == Target::Kind::recorded && !entry.digests->totals && needs_migration(*entry.digests, results)) {
    report.incomplete = true;
    return leave_out(
        "the lock holds an earlier release's digests of printed or saved results, which these traces lack; "
        "run the same command with --update");
  }
  note_unlocked_text(audited);
  std::optional<Finding> change = first_change(*entry.digests, results);
  if (!change && results.empty()) leave_out(kNoResults);
  if (!change) return;
  change->rule = kChangedBits;
  change->message = "the results differ from the lock, " + change->message;
  change->why = "The code, its data or its settings compute something else than when the lock was written.";
  change->fix = "If the change is meant, run the same command with --update, and commit the lock.";
  if (const std::optional<std::string> line = explaining_command(target, options)) {
    change->fix = fmt::format(
        "`{}` explains the change. If it is meant, run the gate with --update, and commit the lock.", *line);
    change->evidence.push_back({"explain", *line});
  }
  for (const std::string& phrase : differences(entry.settings, settings_of(results))) {
    change->evidence_lines.push_back(phrase);
  }
  add_error(report, target, options, std::move(*change));
}

std::optional<Finding> change_on_rerun(const Audited& audited, const Digests& digests, trace::Factor factor,
                                       const Results& rerun) {
  // Text is not compared for the clock's run, since it may show the time. All other reruns get the baseline's readings.
  if (factor == trace::Factor::clock) return first_change(condense(audited.baseline()), rerun);
  if (std::optional<Finding> change = first_change(digests, audited.lockable(rerun))) return change;
  const Source* source = audited.transients ? first_unstable(audited.baseline().text, rerun.text) : nullptr;
  if (source == nullptr) return std::nullopt;
  return Finding{.message = "in " + shown_name(source->series),
                 .location = audit::Location::of(source->place),
                 .evidence = {{"changed", std::vector{source->series}}}};
}

std::optional<Finding> differs_on_rerun(const Audited& audited, const Digests& digests) {
  for (std::size_t i = 1; i < audited.plain_runs.size(); ++i) {
    const auto& [factor, rerun] = audited.plain_runs[i];
    std::optional<Finding> change = change_on_rerun(audited, digests, factor, rerun);
    if (!change) continue;
    change->rule = kUnstableDigests;
    change->factor = "rerun";
    change->message = "--update refuses to lock digests that differ on a rerun, " + change->message;
    change->why = "A lock of one run's bits would fail on the next run.";
    change->fix =
        "Repair what makes the runs differ, or lock only this target's findings with --update --digests none.";
    return change;
  }
  return std::nullopt;
}

}  // namespace

TargetReport check(const Target& target, const Options& options, const Lock& lock) {
  const Key key = key_of(target, options);
  const auto entry = lock.find(key);
  const Digests* locked = entry != lock.end() && entry->second.digests ? &*entry->second.digests : nullptr;
  Audited audited;
  try {
    audited = audit_with_results(target, options.audit, locked != nullptr && may_cover_program(options), locked);
  } catch (runner::InterruptedAudit& interrupted) {
    if (entry != lock.end()) accept(interrupted.report, entry->second.accepted, options);
    throw;
  }
  TargetReport& report = audited.report;
  if (report.bad_input) return report;
  if (entry == lock.end()) {
    add_error(report, target, options, not_locked(key, lock));
    return report;
  }
  excuse_explained_failures(report);
  accept(report, entry->second.accepted, options);
  compare_digests(audited, entry->second, target, options);
  return report;
}

TargetReport relock(const Target& target, const Options& options, Lock& changes) {
  runner::AuditOptions with_rerun = options.audit;
  if (options.digests != Coverage::none && !with_rerun.varies(trace::Factor::rerun))
    with_rerun.vary->emplace_back(trace::Factor::rerun);
  with_rerun.for_lock = options.digests != Coverage::none;
  Audited audited = audit_with_results(target, with_rerun, may_cover_program(options), nullptr);
  TargetReport& report = audited.report;
  if (report.bad_input) return report;
  excuse_explained_failures(report);
  if (report.incomplete || audited.plain_runs.empty()) {
    report.incomplete = true;
    report.not_checked.push_back({"the lock", "the audit is incomplete, so this target's entry stays as it was"});
    return report;
  }

  const Results results = audited.lockable(audited.baseline());
  Entry entry{settings_of(results), ops::kNumericsVersion};
  const bool portable = is_portable(results, report);
  if (const std::string why = why_uncovered(portable, options.digests); !why.empty()) {
    report.not_checked.push_back({kDigests, why});
  } else {
    entry.digests = condense(results);
    if (std::optional<Finding> refusal = differs_on_rerun(audited, *entry.digests)) {
      add_error(report, target, options, std::move(*refusal));
      return report;
    }
    note_unlocked_text(audited);
    if (results.empty()) report.not_checked.push_back({kDigests, kNoResults});
    if (!portable) entry.environment = environment_of(results, target.kind != Target::Kind::recorded);
  }
  for (const Finding& finding : report.findings) {
    // Notes vary with the machine, and would only cause churn in the lock.
    if (finding.severity >= std::min(options.fail_on, Severity::warning)) {
      entry.accepted.push_back(identify(finding, options));
    }
  }
  std::sort(entry.accepted.begin(), entry.accepted.end());
  accept(report, entry.accepted, options);
  changes[key_of(target, options)] = std::move(entry);
  return report;
}

}  // namespace samebits::gate
