// The fingerprint of everything outside a target that its bits may depend on.
#pragma once

#include "audit/report/report.h"
#include "src/gate/bits.h"

namespace samebits::gate {

// Whether the baseline ran wholly under reproducible numerics, so that its bits are the same on every machine.
bool is_portable(const Results& results, const report::TargetReport& report);

// `ran_here` is false for recorded traces, which know only what their headers say.
trace::Settings environment_of(const Results& results, bool ran_here);

// One phrase for each item that both have and that differs. A library that only one run loaded counts as a change of
// the program, not of the environment.
std::vector<std::string> differences(const trace::Settings& locked, const trace::Settings& here);

}  // namespace samebits::gate
