#include "src/runner/run_log.h"

#include <fmt/format.h>

#include <map>

#include "audit/findings/op_evidence.h"
#include "audit/report/source.h"
#include "audit/report/terminal.h"
#include "src/runner/console.h"
#include "src/runner/coverage.h"
#include "src/runner/metric_history.h"
#include "src/runner/summary.h"

namespace samebits::runner {
namespace {

constexpr std::size_t kMostLapses = 10;

// Adds to `causes` the lapses: problems such as a crashed thread or a serious gap, which make the audit incomplete even
// if its runs ended well. Each cause is listed once.
void add_lapses(report::TargetReport& report, std::span<const audit::NotChecked> gaps,
                std::vector<audit::NotChecked>& causes) {
  const std::size_t most = causes.size() + kMostLapses;
  for (const report::RunRecord& run : report.runs) {
    for (const audit::NotChecked& lapse : run.lapses) {
      // A failed run's lapses follow from its failure, and are skipped. The exception is a gap that may explain why its
      // trace ends early.
      const bool is_gap = std::ranges::find(gaps, lapse.why, &audit::NotChecked::why) != gaps.end();
      if (!run.succeeded() && !(run.ending == report::Ending::cut_short && is_gap)) continue;
      report.incomplete = true;
      const bool listed = std::ranges::find(causes, lapse.why, &audit::NotChecked::why) != causes.end();
      if (!listed && causes.size() < most) causes.push_back(lapse);
    }
  }
  if (!report.incomplete && report.coverage && !report.coverage->worked) {
    report.incomplete = true;
    causes.push_back({"the program's work", "no draw, op, step, fitted model, saved file or printed number was seen"});
  }
  if (!report.incomplete && report.coverage && report.coverage->results == 0) {
    causes.push_back(
        {"whether the runs agree", report.coverage->of_program
                                       ? "the program left no parameter, fitted model, file or printed line to compare"
                                       : "the scenario has no metric or variable to compare"});
  }
}

}  // namespace

void record_abnormal_exit(const Exit& exit, report::RunRecord& record) {
  record.ending = exit.kind == Exit::Kind::timed_out ? report::Ending::timed_out : report::Ending::crashed;
  record.failure = {"the process " + describe(exit)};
  record.last_output = exit.last_output;
  record.digest.clear();
}

std::size_t RunLog::add(Factor factor, std::optional<std::size_t> reference, report::RunRecord record,
                        std::vector<std::filesystem::path> traces) {
  const std::size_t row = report_.runs.size();
  if (!traces.empty()) {
    runs_.push_back(
        {factor, run_of(reference), std::move(traces), replayable_ && factor != Factor::resume, share_files_});
    row_of_run_.push_back(row);
    analysis_.reset();
  }
  record.factor = trace::name_of(factor);
  record.reference = reference;
  if (record.failed_in_child) record.last_output.clear();
  report_.runs.push_back(std::move(record));
  return row;
}

void RunLog::add_probes(std::size_t row, std::filesystem::path trace) {
  runs_.push_back({Factor::probe, run_of(row), {std::move(trace)}});
  row_of_run_.push_back(row);
  analysis_.reset();
}

void RunLog::add_replay(const audit::ReplayRequest& request, std::optional<std::vector<std::filesystem::path>> traces) {
  runs_.push_back(
      {.factor = Factor::replay, .reference = run_of(request.run), .answers = request.id, .failed = !traces});
  if (traces) runs_.back().traces = std::move(*traces);
  row_of_run_.push_back(request.run);
  analysis_.reset();
}

void RunLog::leave_out(std::string what, std::string why) {
  report_.not_checked.push_back({std::move(what), std::move(why)});
}

void RunLog::note_unvaried(const AuditOptions& options, bool trace::FactorRow::*applies) {
  std::vector<std::string> omitted;
  for (const trace::FactorRow& factor : trace::kFactors) {
    if (!trace::can_be_chosen(factor)) continue;
    if (factor.*applies && !factor.on_request && !options.varies(factor.factor)) omitted.emplace_back(factor.name);
    if (!(factor.*applies) && options.names(factor.factor)) {
      leave_out(std::string(factor.name),
                fmt::format("this factor applies only to {}", factor.for_programs ? "Python programs" : "scenarios"));
    }
  }
  if (!omitted.empty()) leave_out(report::joined(omitted), "left out by --vary");
}

void RunLog::reject(report::Failure cause) {
  if (!report_.bad_input) report_.bad_input = std::move(cause);
}

const audit::Analysis& RunLog::analysis() {
  if (analysis_) return *analysis_;
  show_progress(report_.target + ": checking the traces");
  analysis_ = runs_.empty() ? audit::Analysis() : audit::analyze(runs_);
  for (audit::ProbeRequest& request : analysis_->probe_requests) request.run = row_of_run_.at(request.run);
  for (audit::ReplayRequest& request : analysis_->replay_requests) request.run = row_of_run_.at(request.run);
  for (audit::Finding& finding : analysis_->findings) {
    if (auto* run = audit::find_fact<std::int64_t>(finding, audit::kRunFact)) *run = row_of_run_.at(*run);
  }
  for (std::size_t& run : analysis_->explained_failures) run = row_of_run_.at(run);
  return *analysis_;
}

report::TargetReport RunLog::finish() {
  const audit::Analysis& result = analysis();
  report::TargetReport finished = report_;
  finished.findings = result.findings;
  report::apply_allow_comments(finished.findings);
  finished.incomplete = result.cut_short;
  if (pictures_) {
    std::vector<std::vector<std::filesystem::path>> traces(finished.runs.size());
    for (std::size_t row = 0; row < traces.size(); ++row) {
      if (const std::optional<std::size_t> run = run_of(row)) traces[row] = runs_[*run].traces;
    }
    finished.metrics = metric_histories(finished.runs, traces);
  }

  std::map<std::string, std::vector<std::string>> rows_by_failure;
  for (std::size_t row = 0; row < finished.runs.size(); ++row) {
    const report::RunRecord& run = finished.runs[row];
    if (run.succeeded()) continue;
    finished.incomplete = true;
    if (run.ending == report::Ending::cut_short && run_of(row)) continue;            // the rules report where it ends
    if (run.ending == report::Ending::script_error && finished.bad_input) continue;  // already reported as the error
    rows_by_failure[report::describe(run.failure)].push_back(std::to_string(row));
  }
  std::vector<audit::NotChecked> failures;
  failures.reserve(rows_by_failure.size());
  for (const auto& [failure, rows] : rows_by_failure) {
    failures.push_back(
        {fmt::format("the rest of run{} {}", rows.size() > 1 ? "s" : "", report::joined(rows)), failure});
  }
  if (run_of(0)) {
    // A scenario's record is made from its small result file, which has no coverage. So read its trace.
    const report::Coverage& known = finished.runs.front().coverage;
    finished.coverage = known.of_program ? known : summarize(runs_.front().traces).record.coverage;
  }
  add_lapses(finished, result.not_checked, failures);
  // The rules list every gap, including the serious ones that `failures` already holds. Skip those.
  std::ranges::copy_if(result.not_checked, std::back_inserter(finished.not_checked), [&](const audit::NotChecked& gap) {
    return std::ranges::find(failures, gap.why, &audit::NotChecked::why) == failures.end();
  });
  finished.not_checked.insert(finished.not_checked.begin(), failures.begin(), failures.end());
  if (const auto gap = unreached(finished.coverage.value_or(report::Coverage()))) finished.not_checked.push_back(*gap);
  return finished;
}

std::optional<std::size_t> RunLog::run_of(std::optional<std::size_t> row) const {
  const auto found = std::find(row_of_run_.begin(), row_of_run_.end(), row);
  if (found == row_of_run_.end()) return std::nullopt;
  return found - row_of_run_.begin();
}

}  // namespace samebits::runner
