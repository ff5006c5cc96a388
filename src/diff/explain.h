// The plan of a `diff`.
#pragma once

#include "audit/changes/explanation.h"
#include "src/diff/version.h"

namespace samebits::diff {

// Throws runner::InputError.
changes::Explanation explain(const changes::Both<Version>& versions);

}  // namespace samebits::diff
