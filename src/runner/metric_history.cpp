#include "src/runner/metric_history.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "audit/trace/digest.h"
#include "audit/trace/reader.h"
#include "src/runner/summary.h"

namespace samebits::runner {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();

// All that one step recorded under one name.
struct Sample {
  trace::Digest digest = 0;
  std::vector<double> values;
};

// Holds one step of a trace at a time, however long the run and however large its metrics.
class StepReader {
 public:
  explicit StepReader(const fs::path& file) : reader_(file) {
    read_ahead();
    advance();
  }

  std::int64_t step() const { return step_; }  // kNever at the end
  const std::map<std::string, Sample>& samples() const { return samples_; }

  void advance() {
    samples_.clear();
    step_ = ahead_ == nullptr ? kNever : reader_.step();
    for (; ahead_ != nullptr && reader_.step() == step_; read_ahead()) {
      Sample& sample = samples_[ahead_->name];
      sample.digest = trace::combine(sample.digest, ahead_->value.digest);
      sample.values.insert(sample.values.end(), ahead_->values.begin(), ahead_->values.end());
      if (ahead_->values.empty())
        sample.values.insert(sample.values.end(), ahead_->integers.begin(), ahead_->integers.end());
    }
  }

 private:
  void read_ahead() {
    ahead_ = nullptr;
    while (const trace::Event* event = reader_.next()) {
      ahead_ = std::get_if<trace::Metric>(event);
      if (ahead_ != nullptr) return;
    }
  }

  trace::Reader reader_;
  const trace::Metric* ahead_ = nullptr;
  std::int64_t step_ = kNever;
  std::map<std::string, Sample> samples_;
};

// The trace of the first process that has metrics, which is also what `samebits run` shows.
std::optional<fs::path> trace_with_metrics(const std::vector<fs::path>& traces) {
  for (const fs::path& file : principal_traces(traces)) {
    if (StepReader(file).step() != kNever) return file;
  }
  return std::nullopt;
}

double mean(const std::vector<double>& values) {
  long double sum = 0;
  for (const double value : values) sum += value;
  return static_cast<double>(sum / values.size());
}

// The largest difference of an element. Not finite if the samples cannot be compared.
double distance(const Sample& a, const Sample& b) {
  if (a.values.size() != b.values.size()) return NAN;
  double largest = 0;
  for (std::size_t i = 0; i < a.values.size(); ++i) {
    if (a.values[i] == b.values[i] || (std::isnan(a.values[i]) && std::isnan(b.values[i]))) continue;
    const double difference = std::abs(a.values[i] - b.values[i]);
    if (std::isnan(difference)) return difference;
    largest = std::max(largest, difference);
  }
  return largest;
}

class Gatherer {
 public:
  // Set `partial` if either run failed or resumed. A step that only one of the two has is then not a difference.
  void add_run(std::size_t row, const fs::path& file, std::optional<std::size_t> reference_row,
               const std::optional<fs::path>& reference_file, bool partial) {
    curves_.clear();
    StepReader run(file);
    std::optional<StepReader> reference;
    if (reference_file) reference.emplace(*reference_file);
    while (true) {
      const std::int64_t step = std::min(run.step(), reference ? reference->step() : kNever);
      if (step == kNever) break;
      const bool in_run = run.step() == step;
      const bool in_reference = reference && reference->step() == step;
      if (in_run) add_values(step, run.samples());
      if (reference && (!partial || (in_run && in_reference))) {
        compare(step, in_run ? run.samples() : kNoSamples, in_reference ? reference->samples() : kNoSamples);
      }
      if (in_run) run.advance();
      if (in_reference) reference->advance();
    }
    for (auto& [name, curve] : curves_) keep(histories_[name].curves, std::move(curve), row, reference_row);
  }

  std::vector<report::MetricHistory> finish() {
    std::vector<report::MetricHistory> metrics;
    for (auto& [name, history] : histories_) {
      history.name = name;
      metrics.push_back(std::move(history));
    }
    const auto parting = [](const report::MetricHistory& metric) {
      std::int64_t earliest = kNever;
      for (const report::Curve& curve : metric.curves) earliest = std::min(earliest, curve.parts_at.value_or(kNever));
      return earliest;
    };
    std::stable_sort(metrics.begin(), metrics.end(),
                     [&](const auto& a, const auto& b) { return parting(a) < parting(b); });
    return metrics;
  }

 private:
  using Samples = std::map<std::string, Sample>;
  static inline const Samples kNoSamples;

  void add_values(std::int64_t step, const Samples& samples) {
    for (const auto& [name, sample] : samples) {
      if (sample.values.empty()) continue;
      curves_[name].values.push_back({step, mean(sample.values)});
      histories_[name].averaged |= sample.values.size() > 1;
    }
  }

  void compare(std::int64_t step, const Samples& ours, const Samples& theirs) {
    const auto part = [&](const std::string& name) {
      if (!curves_[name].parts_at) curves_[name].parts_at = step;
    };
    for (const auto& [name, sample] : ours) {
      const auto other = theirs.find(name);
      if (other == theirs.end() || other->second.digest != sample.digest) part(name);
      if (other != theirs.end()) curves_[name].distance.push_back({step, distance(sample, other->second)});
    }
    for (const auto& entry : theirs) {
      if (!ours.contains(entry.first)) part(entry.first);
    }
  }

  // A run that was compared with its reference and never differed from it shares the reference's curve.
  static void keep(std::vector<report::Curve>& curves, report::Curve curve, std::size_t row,
                   std::optional<std::size_t> reference_row) {
    const auto shared = std::find_if(curves.begin(), curves.end(), [&](const report::Curve& other) {
      return std::find(other.runs.begin(), other.runs.end(), reference_row) != other.runs.end();
    });
    if (!curve.parts_at && !curve.distance.empty() && shared != curves.end()) {
      shared->runs.push_back(row);
    } else {
      curve.runs = {row};
      curves.push_back(std::move(curve));
    }
  }

  std::map<std::string, report::MetricHistory> histories_;
  std::map<std::string, report::Curve> curves_;  // of the run being read
};

}  // namespace

std::vector<report::MetricHistory> metric_histories(const std::vector<report::RunRecord>& runs,
                                                    const std::vector<std::vector<fs::path>>& traces) {
  Gatherer gatherer;
  std::vector<std::optional<fs::path>> files;
  for (std::size_t row = 0; row < runs.size(); ++row) {
    files.push_back(trace_with_metrics(traces.at(row)));
    if (!files[row]) continue;
    const report::RunRecord& run = runs[row];
    const bool partial =
        !run.succeeded() || run.factor == "resume" || (run.reference && !runs.at(*run.reference).succeeded());
    gatherer.add_run(row, *files[row], run.reference, run.reference ? files.at(*run.reference) : std::nullopt, partial);
  }
  return gatherer.finish();
}

}  // namespace samebits::runner
