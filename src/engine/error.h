#pragma once

#include <stdexcept>
#include <string>

#include "audit/trace/events.h"

namespace samebits::engine {

// A fault of the script. A graph runs long after the line that built it, so the error carries that line's site.
struct Error : std::runtime_error {
  Error(trace::SiteId at, const std::string& message) : std::runtime_error(message), site(at) {}
  trace::SiteId site;
};

struct GraphTooLarge : Error {
  using Error::Error;
};

}  // namespace samebits::engine
