#include "src/engine/schedule.h"

#include <algorithm>
#include <map>

#include "src/engine/simplify.h"

namespace samebits::engine {
namespace {

// Elementwise ops are pure, so a group can stay open, and grow, until something outside it needs a result. An open
// group never reads from another open group, which rules out cycles.
class Scheduler {
 public:
  Scheduler(const Graph& graph, Placer& placer, bool fuse)
      : graph_(graph),
        placer_(placer),
        fuse_(fuse),
        conditions_(run_conditions(graph)),
        uses_(graph.types.size()),
        owner_(graph.types.size(), kClosed) {
    for (const int output : graph.outputs) ++uses_[output];
    for (const Node& node : graph.nodes) {
      for (const int input : node.inputs) ++uses_[input];
    }
  }

  std::vector<Group> run() {
    for (std::size_t index = 0; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      if (fuse_ && fusable(node)) {
        join_or_open(index);
      } else {
        for (const int input : node.inputs) close(owner_[input]);
        order_.push_back({{index}, node.inputs, node.outputs});
      }
    }
    while (!open_.empty()) close(open_.begin()->first);
    return std::move(order_);
  }

 private:
  static constexpr std::size_t kClosed = SIZE_MAX;

  bool fusable(const Node& node) {
    const auto* compute = node.as<action::Compute>();
    // Scalars gain little from fusion, and sensitivity.h needs their single ops to tell how near a predicate is to
    // flipping.
    if (compute == nullptr || compute->call.op->kind != ops::Kind::elementwise ||
        ops::element_count(node.types[0].shape) <= 1) {
      return false;
    }
    const ops::Device& device = placer_.requested(node.pin);
    return placer_.has_kernel(device, *compute) && device.can_fuse(compute->call, compute->data_dtype);
  }

  bool compatible(std::size_t left, std::size_t right) {
    const Node& a = graph_.nodes[left];
    const Node& b = graph_.nodes[right];
    return a.types[0].shape == b.types[0].shape && conditions_[left] == conditions_[right] && a.guard == b.guard &&
           &placer_.requested(a.pin) == &placer_.requested(b.pin);
  }

  Group describe(std::vector<std::size_t> nodes) const {
    std::sort(nodes.begin(), nodes.end());
    Group group;
    std::map<int, int> inner_uses;
    for (const std::size_t index : nodes) {
      const Node& node = graph_.nodes[index];
      for (const int input : node.inputs) {
        if (const auto inner = inner_uses.find(input); inner != inner_uses.end()) {
          ++inner->second;
        } else if (std::find(group.inputs.begin(), group.inputs.end(), input) == group.inputs.end()) {
          group.inputs.push_back(input);
        }
      }
      inner_uses[node.outputs[0]] = 0;
    }
    for (const auto& [slot, count] : inner_uses) {
      if (count < uses_[slot]) group.outputs.push_back(slot);
    }
    group.nodes = std::move(nodes);
    return group;
  }

  static bool fits(const Group& group) {
    return group.nodes.size() <= ops::kMaxFusionSteps && group.inputs.size() <= ops::kMaxFusionInputs &&
           group.outputs.size() <= ops::kMaxFusionOutputs;
  }

  void join_or_open(std::size_t index) {
    Group group = describe({index});
    for (const int input : graph_.nodes[index].inputs) {
      const auto producer = open_.find(owner_[input]);
      if (producer == open_.end()) continue;
      std::vector<std::size_t> nodes = producer->second.nodes;
      nodes.insert(nodes.end(), group.nodes.begin(), group.nodes.end());
      if (Group joined = describe(std::move(nodes)); compatible(producer->first, index) && fits(joined)) {
        group = std::move(joined);
        open_.erase(producer);
      } else {
        close(producer->first);
      }
    }
    for (const std::size_t member : group.nodes) owner_[graph_.nodes[member].outputs[0]] = index;
    open_[index] = std::move(group);
  }

  void close(std::size_t id) {
    const auto group = open_.find(id);
    if (group == open_.end()) return;
    order_.push_back(std::move(group->second));
    open_.erase(group);
  }

  const Graph& graph_;
  Placer& placer_;
  bool fuse_;
  std::vector<Condition> conditions_;
  std::vector<int> uses_;
  std::vector<std::size_t> owner_;  // by slot: the group that computes it, named after its last node
  std::map<std::size_t, Group> open_;
  std::vector<Group> order_;
};

}  // namespace

std::vector<Group> schedule(const Graph& graph, Placer& placer, bool fuse) {
  return Scheduler(graph, placer, fuse).run();
}

}  // namespace samebits::engine
