#include "audit/findings/analysis.h"

#include <algorithm>
#include <array>
#include <set>

#include "audit/compare/causes.h"
#include "audit/compare/comparison.h"
#include "audit/compare/other_results.h"
#include "audit/findings/reading.h"
#include "audit/findings/whereabouts.h"

namespace samebits::audit {
namespace {

class Audit {
 public:
  explicit Audit(std::span<const Run> runs) : experiments_(runs, catalog_), ledger_(experiments_) {
    InfluenceTests influence(experiments_, catalog_);
    std::vector<std::unique_ptr<Check>> checks;
    for (const Rule& rule : rules()) {
      if (rule.check != nullptr) checks.push_back(rule.check(ledger_));
    }
    for (const Run& run : runs) runs_.push_back(read_run(run, runs_.size(), checks, influence, catalog_, ledger_));
    for (const std::unique_ptr<Check>& check : checks) check->end_audit();
  }

  Comparison open(std::size_t run) {
    Comparison comparison = compare_with_reference(runs_, run, catalog_, ledger_);
    if (std::ranges::any_of(runs_[run].traces, [](const RecordedTrace& one) { return one.process.helper; })) {
      add_results_of_helpers(comparison, experiments_);
    }
    drop_incidental_differences(comparison, ledger_);
    return comparison;
  }
  Ledger& ledger() { return ledger_; }

  Analysis close() {
    Analysis analysis = ledger_.close(std::ranges::any_of(runs_, &RecordedRun::cut_short));
    if (!runs_.empty()) add_whereabouts(analysis.findings, runs_.front(), catalog_);
    return analysis;
  }

 private:
  Catalog catalog_;
  Experiments experiments_;
  Ledger ledger_;
  std::vector<RecordedRun> runs_;
};

bool is_aligned(Factor factor) {
  return factor != Factor::probe && factor != Factor::replay && factor != Factor::entropy && factor != Factor::clock &&
         factor != Factor::batch;
}

// The factor in which two runs differ, or `unrelated` if they are not expected to agree, as with two seeds.
Factor differing_factor(const RecordedRun& left, const RecordedRun& right) {
  std::set<std::string> differing;
  for (const RecordedRun* run : {&left, &right}) {
    for (const auto& entry : run->info.settings) {
      const std::string& name = entry.first;
      if (trace::setting(left.info.settings, name) != trace::setting(right.info.settings, name)) differing.insert(name);
    }
  }
  if (std::filesystem::path(left.target).filename() != std::filesystem::path(right.target).filename() ||
      std::ranges::any_of(differing, trace::defines_experiment)) {
    return Factor::unrelated;
  }
  for (const trace::FactorRow& row : trace::kFactors) {
    if (row.in_header && differing.contains(std::string(row.name))) return row.factor;
  }
  return differing.empty() ? Factor::rerun : Factor::unrelated;
}

}  // namespace

Analysis analyze(std::span<const Run> runs) {
  Audit audit(runs);
  // Reruns and filled memory go first, so that no other factor is blamed for what they explain.
  const auto turn_of = [](Factor factor) {
    return factor == Factor::rerun ? 0 : factor == Factor::memory_fill ? 1 : 2;
  };
  for (const int turn : {0, 1, 2}) {
    for (std::size_t index = 0; index < runs.size(); ++index) {
      const Run& run = runs[index];
      if (!run.reference || *run.reference >= index || !is_aligned(run.factor) || turn_of(run.factor) != turn) {
        continue;
      }
      Comparison comparison = audit.open(index);
      assign_causes(comparison, audit.ledger());
    }
  }
  return audit.close();
}

ResultChanges compare_results(std::span<const std::filesystem::path> reference,
                              std::span<const std::filesystem::path> other) {
  Catalog catalog;
  const ResultLog before = read_results(reference, catalog);
  const ResultLog after = read_results(other, catalog);
  ResultChanges changes;
  for (const Result* result : changed_results(before, after)) {
    if (result->kind == Result::Kind::seed) continue;
    changes.keys.insert(result->key);
    changes.beyond_text |= !result->is_text();
    changes.beyond_noise |= !result->may_be_noise();
  }
  return changes;
}

std::vector<Finding> judge_pair(std::span<const std::filesystem::path> left,
                                std::span<const std::filesystem::path> right) {
  std::array runs = {Run{Factor::baseline, std::nullopt, {left.begin(), left.end()}},
                     Run{Factor::unrelated, 0, {right.begin(), right.end()}}};
  runs[1].factor = differing_factor(describe_run(runs[0]), describe_run(runs[1]));
  if (runs[1].factor == Factor::unrelated) return {};
  Audit audit(runs);
  Comparison comparison = audit.open(1);
  assign_causes(comparison, audit.ledger());
  return audit.close().findings;
}

}  // namespace samebits::audit
