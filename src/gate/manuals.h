// The findings that the gate makes itself, explained as the rules are.
#pragma once

#include "audit/findings/analysis.h"

namespace samebits::gate {

constexpr const char* kChangedBits = "changed-bits";
constexpr const char* kNotLocked = "not-locked";
constexpr const char* kUnstableDigests = "unstable-digests";

// The manuals of the audit's rules, and then the gate's. The gate's have no examples, and no allow comment silences
// them.
std::vector<audit::RuleManual> all_manuals();

}  // namespace samebits::gate
