// Orders a graph's nodes for execution, and gathers chains of elementwise ops into groups that run as one kernel.
#pragma once

#include "src/engine/graph.h"
#include "src/engine/placer.h"

namespace samebits::engine {

struct Group {
  std::vector<std::size_t> nodes;  // in program order; more than one only when fused
  std::vector<int> inputs;         // the slots that it reads from outside
  std::vector<int> outputs;        // the slots that are read outside it
};

std::vector<Group> schedule(const Graph& graph, Placer& placer, bool fuse);

}  // namespace samebits::engine
