// Fills in the typed fields that a trace of revision 0 lacks, by parsing the names and messages in which its producers
// gave the same facts. No other code may interpret that text.
#pragma once

#include "audit/trace/events.h"

namespace samebits::trace {

void upgrade(const Header& header, Event& event);

}  // namespace samebits::trace
