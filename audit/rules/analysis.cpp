#include "audit/rules/analysis.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "audit/rules/blame.h"
#include "audit/rules/dispute.h"

namespace samebits::audit {
namespace {

class Audit {
 public:
  explicit Audit(std::span<const Run> runs) {
    std::vector<std::unique_ptr<Check>> checks;
    for (const Rule& rule : rules()) {
      if (rule.check != nullptr) checks.push_back(rule.check(ledger_));
    }
    for (const Run& run : runs) runs_.push_back(read_run(run, runs_.size(), checks, catalog_, ledger_));
    for (const std::unique_ptr<Check>& check : checks) check->end_audit();
  }

  Dispute open(std::size_t run) { return open_dispute(runs_, run, catalog_, ledger_); }
  Ledger& ledger() { return ledger_; }

  Analysis close() {
    return ledger_.close(std::any_of(runs_.begin(), runs_.end(), [](const RecordedRun& run) { return run.cut_short; }));
  }

 private:
  Catalog catalog_;
  Ledger ledger_;
  std::vector<RecordedRun> runs_;
};

// The one factor in which two runs differ. Empty when they were not meant to agree, as with two seeds.
std::string differing_factor(const RecordedRun& left, const RecordedRun& right, Comparison& comparison) {
  std::set<std::string> differing;
  for (const RecordedRun* run : {&left, &right}) {
    for (const auto& entry : run->info.settings) {
      const std::string& name = entry.first;
      if (trace::setting(left.info.settings, name) != trace::setting(right.info.settings, name)) differing.insert(name);
    }
  }
  const auto shown = [](const std::string& value) { return value.empty() ? "unset" : value; };
  bool meant_to_agree = std::filesystem::path(left.target).filename() == std::filesystem::path(right.target).filename();
  if (!meant_to_agree)
    comparison.differing_settings.push_back(fmt::format("target: {}, {}", left.target, right.target));
  for (const std::string& name : differing) {
    comparison.differing_settings.push_back(fmt::format("{}: {}, {}", name,
                                                        shown(trace::setting(left.info.settings, name)),
                                                        shown(trace::setting(right.info.settings, name))));
    meant_to_agree &= !trace::defines_experiment(name);
  }
  if (!meant_to_agree) return "";
  for (const char* factor : trace::kVariedSettings) {
    if (differing.contains(factor)) return factor;
  }
  return differing.empty() ? "rerun" : "";
}

std::string summarize(const Dispute& dispute, const Difference& first) {
  std::string text = statement(dispute, first);
  if (first.kind == Difference::Kind::input) text += ", and so do its inputs, which no recorded op made";
  if (first.kind == Difference::Kind::result) text += ", although no op before it differs";
  return text;
}

}  // namespace

Analysis analyze(std::span<const Run> runs) {
  Audit audit(runs);
  for (const bool reruns : {true, false}) {
    for (std::size_t index = 0; index < runs.size(); ++index) {
      const Run& run = runs[index];
      if (!run.reference || *run.reference >= index || run.factor == "probe" || (run.factor == "rerun") != reruns) {
        continue;
      }
      Dispute dispute = audit.open(index);
      settle(dispute, audit.ledger());
    }
  }
  return audit.close();
}

Comparison compare_runs(std::span<const std::filesystem::path> left, std::span<const std::filesystem::path> right) {
  std::array runs = {Run{"baseline", std::nullopt, {left.begin(), left.end()}},
                     Run{"", 0, {right.begin(), right.end()}}};
  Comparison comparison;
  const std::string factor = differing_factor(describe_run(runs[0]), describe_run(runs[1]), comparison);
  runs[1].factor = factor.empty() ? "second" : factor;

  Audit audit(runs);
  Dispute dispute = audit.open(1);
  const std::vector<const Difference*> differences = relevant_differences(dispute);
  if (!factor.empty()) settle(dispute, audit.ledger());
  Analysis analysis = audit.close();
  comparison.cut_short = analysis.cut_short;
  comparison.same = differences.empty();
  if (comparison.same) {
    comparison.summary = comparison.cut_short ? "the runs agree as far as both traces go" : "the runs agree";
    return comparison;
  }
  const Difference& first = *differences.front();
  if (first.step >= 0) comparison.step = first.step;
  comparison.location = first.place->location;
  comparison.summary = summarize(dispute, first);
  if (!factor.empty()) comparison.findings = std::move(analysis.findings);
  return comparison;
}

}  // namespace samebits::audit
