#include "audit/changes/flow_regions.h"

#include <algorithm>

namespace samebits::changes {
namespace {

// Equal constants pair wherever they are made, so this one may still be the difference.
bool is_other_constant(const Alignment& alignment, const Region& region, const Node& node) {
  const int twin = alignment.twin_in_a[alignment.graphs[kB]->producer(region.end[kB])];
  return node.inputs.empty() && !node.from_data && node.role != FlowRole::carried &&
         (twin == kNoNode ||
          alignment.numbers[twin] != alignment.numbers[alignment.graphs[kA]->producer(region.end[kA])]);
}

void collect(const Alignment& alignment, std::size_t side, Region& region) {
  const Stretch& graph = *alignment.graphs[side];
  const int last = graph.producer(region.end[side]);
  std::set<int> members;
  std::vector<int> stack{last};
  while (!stack.empty()) {
    const int index = stack.back();
    stack.pop_back();
    const Node& node = graph.nodes[index];
    if (alignment.is_paired(side, index) && !(index == last && is_other_constant(alignment, region, node))) {
      const int in_b = alignment.in_b(side, index);
      region.entries.push_back(in_b);
      // Its result is spliced only where a paired node reads it, so here it still differs.
      if (is_variant(alignment, in_b) && !node.is_landmark()) members.insert(index);
    } else if (members.insert(index).second) {
      stack.insert(stack.end(), node.producers.begin(), node.producers.end());
    }
  }
  region.nodes[side].assign(members.begin(), members.end());
}

void find_own_nodes(const Alignment& alignment, Region& region) {
  for (const std::size_t side : {kA, kB}) {
    std::unordered_map<std::uint64_t, int> theirs;
    for (const int node : region.nodes[1 - side]) ++theirs[alignment.graphs[1 - side]->nodes[node].signature];
    for (const int node : region.nodes[side]) {
      if (theirs[alignment.graphs[side]->nodes[node].signature]-- <= 0) region.own[side].push_back(node);
    }
  }
}

}  // namespace

bool is_variant(const Alignment& alignment, int in_b) {
  const int twin = alignment.twin_in_a[in_b];
  const auto text = [](const trace::Argument& argument) -> const std::string& { return argument.text; };
  return twin != kNoNode && !std::ranges::equal(alignment.graphs[kA]->nodes[twin].arguments,
                                                alignment.graphs[kB]->nodes[in_b].arguments, {}, text, text);
}

Region pair_behind(const Alignment& alignment, Edge in_b) {
  const int producer = alignment.graphs[kB]->producer(in_b);
  Region region{alignment.edges(in_b), {{{alignment.twin_in_a[producer]}, {producer}}}, {producer}, true};
  find_own_nodes(alignment, region);
  return region;
}

Region region_behind(const Alignment& alignment, Edge in_b) {
  Region region{.end = alignment.edges(in_b)};
  for (const std::size_t side : {kA, kB}) collect(alignment, side, region);
  find_own_nodes(alignment, region);
  return region;
}

bool holds(const Alignment& alignment, const Region& region, FlowRole role) {
  return std::ranges::any_of(std::array{kA, kB}, [&](std::size_t side) {
    return std::ranges::any_of(region.nodes[side],
                               [&](int node) { return alignment.graphs[side]->nodes[node].role == role; });
  });
}

}  // namespace samebits::changes
