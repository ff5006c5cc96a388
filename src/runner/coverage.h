// Counts how much of a program one run exercised.
#pragma once

#include <map>
#include <optional>
#include <utility>

#include "audit/report/report.h"
#include "audit/trace/reader.h"

namespace samebits::runner {

// Takes the events of one trace, and adds them to the coverage of its run.
class CoverageCount {
 public:
  CoverageCount(const trace::Reader& reader, report::Coverage& coverage);

  void see(const trace::Event& event);

 private:
  using Pass = std::pair<std::uint64_t, std::int64_t>;  // a loader and its epoch
  // The passes over the loaders that one line makes.
  struct Passes {
    Pass latest;
    std::optional<Pass> counted;
    std::int64_t count = 0;
  };

  bool in_program(trace::SiteId site) const;
  void see_step(std::int64_t step);
  void see_write(const trace::Write& write);

  const trace::Reader& reader_;
  report::Coverage& coverage_;
  bool python_;
  bool of_files_;  // this is the runner's trace of the files that the run left, not a process's
  std::map<trace::SiteId, Passes> passes_;
};

void add_coverage(const std::filesystem::path& file, report::Coverage& coverage);

// Lists what a run did not reach because --max-steps ended it. Empty if it missed nothing.
std::optional<audit::NotChecked> unreached(const report::Coverage& coverage);

}  // namespace samebits::runner
