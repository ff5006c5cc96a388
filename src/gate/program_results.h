// Reads all that a program leaves, under names that hold no line number, path or name of a variable.
#pragma once

#include <filesystem>
#include <vector>

#include "src/gate/bits.h"

namespace samebits::gate {

// Its text is in `Results::text`, and in no series yet. A scenario, and a trace of the first release, have only what
// `read_results` gives.
Results read_all_results(const std::vector<std::filesystem::path>& traces);

// Adds the text of a run to its series and totals, without the `transients`.
Results with_text(Results results, const Transients& transients);

}  // namespace samebits::gate
