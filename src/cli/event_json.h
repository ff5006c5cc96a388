// A trace's events as JSON.
#pragma once

#include "audit/report/json.h"
#include "audit/trace/events.h"

namespace samebits::cli {

// Its fields by name. Digests and other unsigned 64-bit numbers become hexadecimal strings, since many JSON readers
// would round them.
report::Json fields_of(const trace::Event& event);

std::string_view name_of(const trace::Event& event);
std::vector<std::string> event_names();

}  // namespace samebits::cli
