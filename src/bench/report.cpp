#include "src/bench/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "audit/report/terminal.h"

namespace samebits::bench {
namespace {

using Parts = std::vector<std::string>;
using Verdict = Change::Verdict;

constexpr std::string_view kBaseline = "baseline:";
constexpr std::array kMachineKeys{"cpu", "num_cpus", "caches", "simd", "openblas_core", "opencl_device"};

bool has_time(const Benchmark& benchmark) {
  return benchmark.outcome == Outcome::measured && benchmark.timing.median > 0;
}

// The benchmarks whose names are the same but for the part that gives their role.
struct Contest {
  Parts name;
  const Benchmark* subject = nullptr;
  std::vector<std::pair<std::string, const Benchmark*>> references;  // each with its role
};

std::vector<Contest> contests_in(const Results& results, std::string_view subject,
                                 bool (*is_reference)(const std::string&)) {
  std::vector<Contest> contests;
  std::map<Parts, std::size_t> places;
  for (const Benchmark& benchmark : results.benchmarks) {
    Parts parts = parts_of(benchmark.name);
    const auto found = std::find_if(parts.begin() + 1, parts.end(),
                                    [&](const std::string& part) { return part == subject || is_reference(part); });
    if (found == parts.end()) continue;
    const std::string role = *found;
    parts.erase(found);
    const auto [place, is_new] = places.try_emplace(parts, contests.size());
    if (is_new) contests.push_back({parts});
    if (role == subject) {
      contests[place->second].subject = &benchmark;
    } else {
      contests[place->second].references.emplace_back(role, &benchmark);
    }
  }
  return contests;
}

// Where they cannot be compared, a note says why.
bool comparable(const Benchmark& subject, const Benchmark& reference, Report& report) {
  if (has_time(subject) && has_time(reference)) return true;
  const Benchmark& lacking = has_time(subject) ? reference : subject;
  report.notes.push_back(fmt::format("{} has no time, so it is not compared with {}.", lacking.name,
                                     (has_time(subject) ? subject : reference).name));
  return false;
}

void add_comparisons(Report& report) {
  const auto is_baseline = [](const std::string& part) { return part.starts_with(kBaseline); };
  for (const Contest& contest : contests_in(report.results, "samebits", is_baseline)) {
    for (const auto& [role, baseline] : contest.references) {
      if (contest.subject == nullptr || !comparable(*contest.subject, *baseline, report)) continue;
      report.comparisons.push_back({report::joined(contest.name, "/"), role.substr(kBaseline.size()),
                                    contest.subject->timing, baseline->timing});
    }
  }
}

void add_prices(Report& report) {
  const auto is_native = [](const std::string& part) { return part == "native"; };
  for (const Contest& contest : contests_in(report.results, "reproducible", is_native)) {
    const Parts& name = contest.name;
    if (name.size() < 4 || name[0] != "price" || contest.subject == nullptr || contest.references.empty()) continue;
    const Benchmark& native = *contest.references.front().second;
    if (!comparable(*contest.subject, native, report)) continue;
    report.prices.push_back({name[1], name[2], report::joined({name.begin() + 3, name.end()}, "/"), native.timing,
                             contest.subject->timing});
  }
}

Change change_of(const Benchmark& benchmark, const std::vector<Timing>& earlier, double threshold) {
  Change change{benchmark.name};
  if (!earlier.empty()) change.before = pooled(earlier);
  if (has_time(benchmark)) change.after = benchmark.timing;
  if (!change.after) {
    change.verdict = benchmark.outcome == Outcome::failed ? Verdict::failed : Verdict::missing;
  } else if (!change.before) {
    change.verdict = Verdict::added;
  } else {
    change.noise = noise_of(*change.before) + noise_of(*change.after);
    const double ratio = change.after->median / change.before->median;
    const double factor = std::max(ratio, 1 / ratio);
    if (factor > 1 + threshold) change.verdict = Verdict::unclear;
    if (factor > 1 + std::max(threshold, change.noise)) change.verdict = ratio > 1 ? Verdict::slower : Verdict::faster;
  }
  return change;
}

void add_changes(const std::vector<Results>& earlier, Report& report) {
  std::map<std::string, std::vector<Timing>> timings;
  for (const Results& run : earlier) {
    report.earlier_files.push_back(run.file);
    for (const Benchmark& benchmark : run.benchmarks) {
      if (has_time(benchmark)) timings[benchmark.name].push_back(benchmark.timing);
    }
  }
  for (const Benchmark& benchmark : report.results.benchmarks) {
    const std::vector<Timing>& before = timings[benchmark.name];
    if (!before.empty() || has_time(benchmark))
      report.changes.push_back(change_of(benchmark, before, report.threshold));
    timings.erase(benchmark.name);
  }
  for (const auto& [name, before] : timings) report.changes.push_back({name, Verdict::missing, pooled(before)});
  std::stable_sort(report.changes.begin(), report.changes.end(),
                   [](const Change& a, const Change& b) { return a.verdict < b.verdict; });

  const auto unrepeated = std::count_if(report.changes.begin(), report.changes.end(), [](const Change& change) {
    return change.before && change.after && !spread_of_ratio(*change.before, *change.after);
  });
  if (unrepeated == 0) return;
  report.notes.push_back(
      fmt::format("The noise of {} is not known, since a file has only one repetition. Run with "
                  "--benchmark_repetitions=9.",
                  report::counted(unrepeated, "benchmark")));
}

std::string context_value(const Results& results, std::string_view key) {
  const auto found = std::find_if(results.context.begin(), results.context.end(),
                                  [&](const auto& entry) { return entry.first == key; });
  return found == results.context.end() ? "" : found->second;
}

void note_machines(const std::vector<Results>& earlier, Report& report) {
  if (context_value(report.results, "cpu_scaling_enabled") == "true") {
    report.notes.emplace_back("The processor's frequency scaling was on, which adds noise.");
  }
  for (const Results& run : earlier) {
    for (const char* key : kMachineKeys) {
      const std::string then = context_value(run, key);
      const std::string now = context_value(report.results, key);
      if (then.empty() || now.empty() || then == now) continue;
      report.notes.push_back(fmt::format("The machines differ: {} is '{}' in {} and '{}' in {}.", key, then, run.file,
                                         now, report.results.file));
    }
  }
}

}  // namespace

std::optional<double> Change::ratio() const {
  if (!before || !after) return std::nullopt;
  return after->median / before->median;
}

std::size_t Report::count(Verdict verdict) const {
  return std::count_if(changes.begin(), changes.end(), [&](const Change& change) { return change.verdict == verdict; });
}

Status Report::status() const {
  if (count(Verdict::slower) > 0) return Status::regressed;
  const bool compared = count(Verdict::same) + count(Verdict::faster) + count(Verdict::unclear) > 0;
  return compared && count(Verdict::failed) == 0 ? Status::passed : Status::incomplete;
}

Report make_report(std::vector<Results> runs, double threshold) {
  Report report{.results = std::move(runs.back()), .threshold = threshold};
  runs.pop_back();
  note_machines(runs, report);
  add_comparisons(report);
  add_prices(report);
  if (!runs.empty()) add_changes(runs, report);
  return report;
}

std::string_view name(Outcome outcome) {
  return std::array{"measured", "skipped", "failed"}.at(static_cast<std::size_t>(outcome));
}

std::string_view name(Verdict verdict) {
  return std::array{"slower", "failed", "unclear", "faster", "same", "added", "missing"}.at(
      static_cast<std::size_t>(verdict));
}

std::string_view name(Status status) {
  return std::array{"passed", "regressed", "incomplete"}.at(static_cast<std::size_t>(status));
}

}  // namespace samebits::bench
