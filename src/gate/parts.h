// Writes and merges reports that cover only some of the targets, as CI shards and jobs produce.
#pragma once

#include <filesystem>
#include <ostream>

#include "audit/report/report.h"

namespace samebits::gate {

struct Shard {
  std::int64_t index = 1;  // counts from 1
  std::int64_t count = 1;
};

// The usual JSON report, plus the shard and the curves for the HTML report. If its paths are relative to another
// `folder` than the one in which the gate started, it says so, and merge_parts makes them relative to the latter.
void write_part(std::ostream& out, const report::Report& report, std::optional<Shard> shard,
                const std::filesystem::path& folder = {});

// Adds the targets in these JSON reports to `report`, sorted, and takes on a stricter `fail_on` from them. Shards that
// are missing make it incomplete, unless it is meant to be `partial`. Throws runner::InputError.
void merge_parts(const std::vector<std::string>& files, report::Report& report, bool partial = false);

}  // namespace samebits::gate
