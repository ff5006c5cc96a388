#include "audit/changes/flow_regions.h"

#include <algorithm>

namespace samebits::changes {
namespace {

// A constant pairs with any equal constant, so its pairing says little. It belongs to the region if A reads a different
// value at the region's end.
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
      // Twins with different arguments give different results, so they are part of the difference.
      if (is_variant(alignment, in_b) && !node.is_landmark()) members.insert(index);
    } else if (members.insert(index).second) {
      stack.insert(stack.end(), node.producers.begin(), node.producers.end());
    }
  }
  region.nodes[side].assign(members.begin(), members.end());
}

// Drops a constant that also enters the region on the other side. It is a common input, not part of the difference.
void drop_shared_constants(const Alignment& alignment, Region& region) {
  for (const std::size_t side : {kA, kB}) {
    std::erase_if(region.nodes[side], [&](int node) {
      if (!alignment.graphs[side]->nodes[node].inputs.empty() || !alignment.is_paired(side, node)) return false;
      const int in_b = alignment.in_b(side, node);
      return !is_variant(alignment, in_b) && std::ranges::count(region.entries, in_b) > 0;
    });
  }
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

Region pair_behind(const Alignment& alignment, const Both<Edge>& edges) {
  const int producer = alignment.graphs[kB]->producer(edges[kB]);
  Region region{edges, {{{alignment.twin_in_a[producer]}, {producer}}}, {producer}, true};
  find_own_nodes(alignment, region);
  return region;
}

Region region_behind(const Alignment& alignment, Edge in_b) {
  Region region{.end = alignment.edges(in_b)};
  for (const std::size_t side : {kA, kB}) collect(alignment, side, region);
  drop_shared_constants(alignment, region);
  find_own_nodes(alignment, region);
  return region;
}

std::optional<Both<Edge>> variant_entering(const Alignment& alignment, const Region& region) {
  for (const int variant : region.is_pair ? std::vector<int>() : region.entries) {
    if (!is_variant(alignment, variant) || alignment.graphs[kB]->nodes[variant].is_landmark()) continue;
    const Both<int> twins{alignment.twin_in_a[variant], variant};
    Both<Edge> edges;
    bool other_lines = false;
    for (const std::size_t side : {kA, kB}) {
      const Stretch& graph = *alignment.graphs[side];
      const Node& twin = graph.nodes[twins[side]];
      const auto reader = std::ranges::find_if(twin.consumers, [&](Edge edge) {
        return edge == region.end[side] || std::ranges::count(region.nodes[side], edge.node) > 0;
      });
      if (reader != twin.consumers.end()) edges[side] = *reader;
      other_lines |= std::ranges::any_of(region.own[side], [&](int node) {
        const Node& op = graph.nodes[node];
        return !op.inputs.empty() && (op.place->location != twin.place->location || op.module != twin.module);
      });
    }
    if (other_lines && edges[kA].node != kNoNode && edges[kB].node != kNoNode && alignment.reads_twins(edges))
      return edges;
  }
  return std::nullopt;
}

Region behind_variant(const Alignment& alignment, Region region, int variant) {
  for (auto* nodes : {&region.nodes, &region.own}) {
    std::erase((*nodes)[kA], alignment.twin_in_a[variant]);
    std::erase((*nodes)[kB], variant);
  }
  return region;
}

bool holds(const Alignment& alignment, const Region& region, FlowRole role) {
  return std::ranges::any_of(std::array{kA, kB}, [&](std::size_t side) {
    return std::ranges::any_of(region.nodes[side],
                               [&](int node) { return alignment.graphs[side]->nodes[node].role == role; });
  });
}

}  // namespace samebits::changes
