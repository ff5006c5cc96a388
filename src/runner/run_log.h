// Collects the runs of one audit, and turns them into its report. A row is a run's index in the report's table of runs.
#pragma once

#include <filesystem>

#include "audit/findings/analysis.h"
#include "audit/report/report.h"
#include "src/runner/options.h"
#include "src/runner/process.h"

namespace samebits::runner {

// Marks a run whose process did not exit with status 0.
void record_abnormal_exit(const Exit& exit, report::RunRecord& record);

class RunLog {
 public:
  RunLog(std::string target, const AuditOptions& options) : pictures_(options.pictures) {
    report_.target = std::move(target);
  }

  // Returns the run's row. A run that failed makes the audit incomplete.
  std::size_t add(Factor factor, std::optional<std::size_t> reference, report::RunRecord record,
                  std::vector<std::filesystem::path> traces);
  // A replay of `row` that only answers probe requests, and has no row of its own.
  void add_probes(std::size_t row, std::filesystem::path trace);

  // Marks the runs added from now on as replayable. `share_files` says that each run sees the files that the others
  // wrote.
  void allow_replays(bool share_files) {
    replayable_ = true;
    share_files_ = share_files;
  }
  // A replay that the rules requested. It has no row of its own, and no traces if it failed.
  void add_replay(const audit::ReplayRequest& request, std::optional<std::vector<std::filesystem::path>> traces);

  void leave_out(std::string what, std::string why);
  // Notes the factors that --vary leaves out, and those that it names although `applies` is false for them.
  void note_unvaried(const AuditOptions& options, bool trace::FactorRow::*applies);
  void reject(report::Failure cause);

  const std::vector<report::RunRecord>& rows() const { return report_.runs; }

  // The rules' analysis of the runs so far. It refers to runs by their rows.
  const audit::Analysis& analysis();

  report::TargetReport finish();

 private:
  std::optional<std::size_t> run_of(std::optional<std::size_t> row) const;

  bool pictures_;
  bool replayable_ = false;
  bool share_files_ = true;
  report::TargetReport report_;
  std::vector<audit::Run> runs_;  // those that left traces
  std::vector<std::size_t> row_of_run_;
  std::optional<audit::Analysis> analysis_;
};

}  // namespace samebits::runner
