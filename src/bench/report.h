// What benchmark results mean: speed-ups over baselines, the price of determinism, and changes since earlier runs.
#pragma once

#include "src/bench/reader.h"

namespace samebits::bench {

// NAME/samebits against NAME/baseline:LABEL.
struct Comparison {
  std::string name;
  std::string baseline;
  Timing ours;
  Timing theirs;
  double speedup() const { return theirs.median / ours.median; }
};

// price/OP/SIZE/DEVICE/reproducible against price/OP/SIZE/DEVICE/native.
struct Price {
  std::string op;
  std::string size;
  std::string device;
  Timing native;
  Timing reproducible;
  double price() const { return reproducible.median / native.median; }
};

struct Change {
  // An unclear change is beyond the threshold, but within the noise.
  enum class Verdict : std::uint8_t { slower, failed, unclear, faster, same, added, missing };
  std::string name;
  Verdict verdict = Verdict::same;
  std::optional<Timing> before;
  std::optional<Timing> after;
  double noise = 0;  // as a fraction

  std::optional<double> ratio() const;  // after, over before
};

enum class Status : std::uint8_t { passed, regressed, incomplete };

struct Report {
  Results results;
  std::vector<Comparison> comparisons;
  std::vector<Price> prices;
  std::vector<std::string> earlier_files;
  double threshold = 0;
  std::vector<Change> changes;  // in the order of the verdicts
  std::vector<std::string> notes;

  std::size_t count(Change::Verdict verdict) const;
  // Incomplete when a benchmark that used to run fails, or none could be compared.
  Status status() const;
};

// Reports on the last of `runs`, and compares it with the others pooled. A change counts when it is beyond both the
// noise and `threshold`, a fraction.
Report make_report(std::vector<Results> runs, double threshold);

std::string_view name(Outcome outcome);
std::string_view name(Change::Verdict verdict);
std::string_view name(Status status);

}  // namespace samebits::bench
