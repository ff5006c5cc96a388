// Reads the JSON that Google Benchmark writes, in any of its versions.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "src/bench/timing.h"

namespace samebits::bench {

enum class Outcome : std::uint8_t { measured, skipped, failed };

struct Benchmark {
  // Without the parts that only say how it was measured, such as "/real_time", unless they tell two apart.
  std::string name;
  Outcome outcome = Outcome::measured;
  std::string message;  // why it was skipped or failed; otherwise its label
  Timing timing;
  std::map<std::string, double> counters;  // their medians
};

struct Results {
  std::string file;
  std::vector<std::pair<std::string, std::string>> context;  // the machine and the build, as text
  std::vector<Benchmark> benchmarks;                         // at least one, in the order of their registration
};

// Throws base::Error.
Results read_results(const std::filesystem::path& file);

// The parts between slashes.
std::vector<std::string> parts_of(const std::string& name);

}  // namespace samebits::bench
