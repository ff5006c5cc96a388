// The data flow of a few steps of one process, as a graph.
//
// `diff` explains a change in four moves, which the files named flow_* make in this order:
//
//   1. Both runs record their data flow. Each op is also computed in float64, which gives its "precise" values.
//   2. The graphs are aligned by structure. What is left unpaired forms regions, each of which ends at an input of a
//      paired node.
//   3. Each such input is judged, if everything that enters its region is known to be equal. Equal precise values with
//      other bits are rounding. Other precise values are a real change, unless a later region cancels them.
//   4. B runs again with A's values spliced in at the judged inputs, so that the regions behind them can be judged.
#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "audit/changes/steps.h"

namespace samebits::changes {

using trace::FlowPhase;
using trace::FlowRole;

constexpr int kNoNode = -1;

// One input of one node.
struct Edge {
  int node = kNoNode;
  std::size_t input = 0;
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated comparison with 0
  auto operator<=>(const Edge&) const = default;
};

struct Node : trace::Flow {
  const audit::Place* place = nullptr;
  Moment moment;
  std::string module;
  std::vector<int> producers;   // of its inputs
  std::vector<Edge> consumers;  // that are live
  std::uint64_t form = 0;       // its op and shapes
  std::uint64_t signature = 0;  // and its arguments
  bool live = false;            // it feeds a result
  // What lies behind it, back to the parameters.
  bool from_model = false;
  bool from_data = false;
  bool half_precision = false;
  bool rough = false;  // an op without precise values

  std::int64_t step() const { return std::max<std::int64_t>(moment.first, 0); }
  bool is_landmark() const { return role >= FlowRole::batch; }
  bool by_autograd() const { return phase == FlowPhase::autograd; }
};

// Consecutive steps.
struct Stretch {
  std::vector<Node> nodes;  // producers first
  std::unordered_map<trace::SiteId, Location> locations;

  const trace::FlowInput& input(Edge edge) const { return nodes[edge.node].inputs[edge.input]; }
  int producer(Edge edge) const { return nodes[edge.node].producers[edge.input]; }
  Location location(trace::SiteId site) const;
};

struct ProcessFlow {
  std::map<std::int64_t, Stretch> stretches;  // by their first steps
  trace::Environment environment;
  std::vector<audit::NotChecked> gaps;
};

ProcessFlow read_flow(const std::filesystem::path& trace, audit::Catalog& catalog);

// The values of the draws that feed nothing, or only parameters that nothing reads.
std::unordered_set<trace::Digest> unused_draws(const Stretch& stretch);

// False where the op only writes a part of that tensor.
inline bool has_values(const trace::FlowInput& input) { return !input.value.dtype.empty(); }
std::int64_t element_count(const trace::Value& value);

}  // namespace samebits::changes
