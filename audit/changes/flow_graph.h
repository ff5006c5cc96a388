// The data flow of a few steps of one process, as a graph.
//
// `diff` compares version A with version B. After the first difference nearly all values differ, and digests cannot
// tell rounding from a real change. So it works in four stages, which the files named flow_* implement:
// 1. Record. Both runs record the data flow of a few stretches of consecutive steps. Each op is also computed in
//    float64, which gives its "precise" values and so measures its rounding error.
// 2. Align. The graphs' nodes are paired by structure (flow_alignment.h). The unpaired nodes form regions, each of
//    which ends at an input of a paired node.
// 3. Judge. Each such input is judged, if everything that enters its region is known to be equal (flow_judge.h). Equal
//    precise values with different bits are rounding. Different precise values are a real change, unless a later region
//    cancels the difference.
// 4. Splice. B runs again, and is given A's values at the judged inputs. That removes the known differences, so that
//    the regions downstream can be judged in the next round.
//
// A landmark is a node that computes nothing and marks a point in training, such as a loss or an update. A node is live
// if it feeds a result. Other nodes are ignored.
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
  std::uint64_t form = 0;       // a hash of its op and shapes
  std::uint64_t signature = 0;  // a hash of its form and its arguments
  bool live = false;            // it feeds a result
  // Properties of its ancestry, back as far as the parameters.
  bool from_model = false;
  bool from_data = false;
  bool half_precision = false;
  bool rough = false;  // some op on the way had no precise values

  std::int64_t step() const { return std::max<std::int64_t>(moment.first, 0); }
  bool is_landmark() const { return role >= FlowRole::batch; }
  bool by_autograd() const { return phase == FlowPhase::autograd; }
};

// The data flow of some consecutive steps.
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

// The digests of the draws that feed nothing, or only parameters that nothing reads.
std::unordered_set<trace::Digest> unused_draws(const Stretch& stretch);

// False where the op only writes a part of that tensor.
inline bool has_values(const trace::FlowInput& input) { return !input.value.dtype.empty(); }
std::int64_t element_count(const trace::Value& value);

}  // namespace samebits::changes
