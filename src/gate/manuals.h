// The findings that the gate makes itself, explained as the rules are.
#pragma once

#include "audit/findings/analysis.h"

namespace samebits::gate {

constexpr const char* kChangedBits = "changed-bits";
constexpr const char* kNotLocked = "not-locked";
constexpr const char* kUnstableDigests = "unstable-digests";

// Those of the audit's rules, and then the gate's, which have no examples and which no comment allows.
std::vector<audit::RuleManual> all_manuals();

}  // namespace samebits::gate
