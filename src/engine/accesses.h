// Records the reads and writes that a graph would make, on every arm, of variables that have no value yet. The rules
// judge them.
#pragma once

#include "src/engine/graph.h"
#include "src/engine/journal.h"

namespace samebits::engine {

// The graph must be simplified, so that equal predicates share a slot.
void record_accesses(const Graph& graph, std::uint64_t graph_id, Journal& journal);

}  // namespace samebits::engine
