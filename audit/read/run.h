// The runs that an audit has made, and the further ones that its rules ask for.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "audit/trace/events.h"
#include "audit/trace/factors.h"

namespace samebits::audit {

using trace::Factor;

struct Run {
  // The factor in which it differs from its reference. A resumed run holds only what came after the restore.
  Factor factor = Factor::baseline;
  std::optional<std::size_t> reference;  // an earlier run
  std::vector<std::filesystem::path> traces;
  bool replayable = false;    // it can be made again, with the same entropy and clock
  bool shares_files = true;   // it may find what earlier runs wrote
  std::uint64_t answers = 0;  // for a replay: the id of its request
  bool failed = false;        // for a replay: the program failed
};

// The origin of a difference was not probed: replay `run` and probe this op.
struct ProbeRequest {
  std::size_t run = 0;
  std::int64_t step = 0;
  trace::Identity identity = 0;
};

// Replay `run`, and let these draws give other values.
struct ReplayRequest {
  std::size_t run = 0;
  std::vector<std::uint64_t> handles;
  bool first_row_only = false;
  std::optional<std::int64_t> steps;  // stop after this many steps
  std::uint64_t variant = 0;          // chooses among different sets of other values
  std::uint64_t id = 0;
};

}  // namespace samebits::audit
