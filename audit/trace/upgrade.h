// Fills in the typed fields that a trace of revision 0 lacks, from the words in which its producers said the same.
// Nothing else may read meaning out of those words.
#pragma once

#include "audit/trace/events.h"

namespace samebits::trace {

void upgrade(const Header& header, Event& event);

}  // namespace samebits::trace
