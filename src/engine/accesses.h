// Lists what a graph would do, on every arm, with variables that have no value yet. The rules judge it.
#pragma once

#include "src/engine/graph.h"
#include "src/engine/journal.h"

namespace samebits::engine {

// The graph is simplified, so that equal predicates share a slot.
void record_accesses(const Graph& graph, std::uint64_t graph_id, Journal& journal);

}  // namespace samebits::engine
