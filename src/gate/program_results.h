// Reads all of a program's results, under names that hold no line number, path or variable name, so that edits keep
// them.
#pragma once

#include <filesystem>
#include <vector>

#include "src/gate/bits.h"

namespace samebits::gate {

// The text goes into `Results::text`, and into no series yet. For a scenario or a trace of the first release, this is
// the same as `read_results`.
Results read_all_results(const std::vector<std::filesystem::path>& traces);

// Adds the text of a run to its series and totals, without the `transients`.
Results with_text(Results results, const Transients& transients);

}  // namespace samebits::gate
