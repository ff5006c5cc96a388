#include "audit/report/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "audit/report/terminal.h"
#include "audit/trace/factors.h"

namespace samebits::report {
namespace {

using audit::Severity;

constexpr std::size_t kShortDigest = 16;

std::string comparison(const RunRecord& run, const std::vector<RunRecord>& runs) {
  if (!run.succeeded()) return std::string(name(run.ending));
  if (!run.reference || !runs.at(*run.reference).succeeded()) return "";
  if (run.factor == "resume") return "covers only the steps after the restore";
  const RunRecord& reference = runs.at(*run.reference);
  const bool shorter = reference.ending != Ending::stopped || run.coverage.steps < reference.coverage.steps;
  if (run.ending == Ending::stopped && run.factor == "mode" && shorter) return "stopped early, and compared that far";
  return fmt::format("{} run {}", run.digest == reference.digest ? "same as" : "differs from", *run.reference);
}

}  // namespace

Table run_table(const std::vector<RunRecord>& runs) {
  const auto or_dash = [](const std::string& text) { return text.empty() ? "-" : text; };
  Table rows{{"run", "factor", "mode", "device", "threads", "digest", "results"}};
  for (const RunRecord& run : runs) {
    rows.push_back({std::to_string(rows.size() - 1), run.varied.empty() ? run.factor : joined(run.varied, "+"),
                    or_dash(run.mode), or_dash(run.device), run.threads ? std::to_string(*run.threads) : "-",
                    or_dash(run.digest.substr(0, kShortDigest)), comparison(run, runs)});
  }
  return rows;
}

bool runs_agree(const std::vector<RunRecord>& runs) {
  return std::ranges::all_of(runs, [&](const RunRecord& run) {
    return run.succeeded() &&
           (!run.reference || run.factor == "resume" || run.digest == runs.at(*run.reference).digest);
  });
}

std::string occasion(const audit::Finding& finding) {
  std::string text = finding.step ? fmt::format("step {}", *finding.step) : "outside any step";
  if (!finding.factor) return text;
  // The runs with other entropy and at another time are reruns too, under names of their own.
  if (*finding.factor == trace::name_of(trace::Factor::rerun)) return text + ", on a rerun";
  return fmt::format("{}, in the '{}' run", text, *finding.factor);
}

std::string describe(const Coverage& coverage) {
  return fmt::format("{} process{}, {}, {}, {}, {}{}", coverage.processes, coverage.processes == 1 ? "" : "es",
                     counted(coverage.steps, "step"), counted(coverage.epochs, "epoch"),
                     counted(coverage.draws, "draw"), counted(coverage.results, "result"),
                     coverage.stopped ? ", until --max-steps" : "");
}

std::string tally(const std::vector<audit::Finding>& findings) {
  std::vector<std::string> parts;
  for (const Severity severity : {Severity::error, Severity::warning, Severity::note}) {
    const auto count = std::count_if(findings.begin(), findings.end(),
                                     [&](const audit::Finding& finding) { return finding.severity == severity; });
    if (count > 0) parts.push_back(counted(count, name(severity)));
  }
  return joined(parts);
}

std::string outcome(const TargetReport& target, Severity fail_on) {
  const Verdict result = verdict(target, fail_on);
  if (result == Verdict::findings) {
    return tally(target.findings) + (target.incomplete ? ", and the audit is incomplete" : "");
  }
  return std::string(name(result)) + (target.findings.empty() ? "" : ", " + tally(target.findings));
}

std::string totals(const Report& report) {
  std::vector<std::string> parts;
  for (const Verdict result : {Verdict::clean, Verdict::findings, Verdict::incomplete}) {
    const auto count = std::count_if(report.targets.begin(), report.targets.end(), [&](const TargetReport& target) {
      return verdict(target, report.fail_on) == result;
    });
    if (count == 0) continue;
    parts.push_back(fmt::format("{} {}{}", count, result == Verdict::findings ? "with " : "", name(result)));
  }
  return counted(report.targets.size(), "target") + (parts.empty() ? "" : ": " + joined(parts));
}

std::string_view headline(Status status) {
  return std::array{"Passed", "Incomplete", "Failed", "Bad input"}.at(static_cast<std::size_t>(status));
}

}  // namespace samebits::report
