// Graph rewrites that change no bits. Draws, writes and metrics are effects: none is removed, merged or reordered.
#pragma once

#include "src/engine/graph.h"

namespace samebits::engine {

// Merges common subexpressions, then removes dead code.
void simplify(Graph& graph);

// For each node, the tokens that must be alive for it to run. Nodes with equal conditions run together or not at all.
using Condition = std::vector<int>;
std::vector<Condition> run_conditions(const Graph& graph);

}  // namespace samebits::engine
