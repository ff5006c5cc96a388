// Words what a program's restore lost, with the code that repairs it.
#pragma once

#include "audit/compare/resume_point.h"
#include "audit/findings/finding.h"

namespace samebits::audit {

// Gives the finding its cause, its repair and its places, and appends the cause to its message.
// The point has lost state or a stray draw.
void advise_on_resume(const ResumePoint& point, Finding& finding);

// Sets the repair for these parts, which `holder` is to bring back.
void advise_to_restore(const std::vector<LostState>& lost, const std::string& holder, trace::Saver saver,
                       Finding& finding);

}  // namespace samebits::audit
