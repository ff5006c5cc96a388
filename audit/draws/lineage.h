// Follows the two sides of a repeat through the recorded ops of a scenario, for a trace that cannot be replayed.
#pragma once

#include <optional>
#include <string>

#include "audit/draws/copies.h"

namespace samebits::audit {

// Names a result that both sides reach, by the same criterion as the replays use. Empty if the ops show none.
std::optional<std::string> result_of_both(std::span<const std::filesystem::path> traces, const Sides& sides,
                                          bool trains);

}  // namespace samebits::audit
