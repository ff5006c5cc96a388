// What the plan of a program's audit needs to know about one run.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "audit/trace/events.h"

namespace samebits::runner {

struct Survey {
  struct Writer {
    trace::Site site;  // where the file was first opened
    std::size_t processes = 0;
  };

  bool compiled = false;
  bool listed = false;
  bool reads_clock = false;
  bool takes_entropy = false;  // a generator that was never seeded drew
  bool uses_pytorch = false;
  bool probed_batches = false;
  trace::Digest shared_arrays = 0;  // a digest of the shared arrays' last values; 0 if no worker was seen to change one
  std::vector<trace::SmallSet> small_sets;
  std::vector<std::string> names;         // the names that are new in each run
  std::map<std::string, Writer> writers;  // by the file's absolute path
  // files whose saved values the trace already holds: absolute paths, which may lack the extension that NumPy adds
  std::set<std::string> recorded_by_value;
};

Survey survey(std::span<const std::filesystem::path> traces);

}  // namespace samebits::runner
