// Describes the state that a program's restore lost, and the code that would restore it.
#pragma once

#include "audit/compare/resume_point.h"
#include "audit/findings/finding.h"

namespace samebits::audit {

// Sets the finding's `why`, `fix` and locations, and appends the cause to its message. `point` must have lost state or
// a stray draw.
void advise_on_resume(const ResumePoint& point, Finding& finding);

// Sets the finding's `fix` to code that restores these parts. `holder` is the variable that holds the loaded
// checkpoint.
void advise_to_restore(const std::vector<LostState>& lost, const std::string& holder, trace::Saver saver,
                       Finding& finding);

}  // namespace samebits::audit
