#include "src/engine/accesses.h"

#include "audit/trace/digest.h"

namespace samebits::engine {
namespace {

using Arms = std::vector<trace::Arm>;

struct Predicate {
  int slot = 0;
  bool negated = false;
};

// `region` distinguishes the slots of a loop's graphs from those of the enclosing graph.
void list_accesses(const Graph& graph, const Arms& outer, std::uint64_t region, std::uint64_t graph_id,
                   Journal& journal) {
  std::unordered_map<int, Arms> arms_of_guard{{-1, outer}};
  std::unordered_map<int, Predicate> negations;
  const auto predicate = [&](int slot) {
    const auto negation = negations.find(slot);
    return negation == negations.end() ? Predicate{slot} : negation->second;
  };
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const SiteId site = node.origin.site;
    Arms arms = arms_of_guard.at(node.guard);
    const auto list = [&](const Variable& variable, bool write) {
      if (!variable.value) journal.write(trace::Access{site, variable.name, write, graph_id, arms});
    };
    if (const auto* read = node.as<action::Read>()) {
      list(*read->variable, false);
    } else if (const auto* assign = node.as<action::Assign>()) {
      list(*assign->variable, true);
    } else if (const auto* compute = node.as<action::Compute>()) {
      if (compute->call.op->name != "logical_not") continue;
      const Predicate operand = predicate(node.inputs[0]);
      negations[node.outputs[0]] = {operand.slot, !operand.negated};
    } else if (const auto* test = node.as<action::Test>()) {
      const Predicate tested = predicate(node.inputs[0]);
      arms.push_back({site, trace::combine(region, tested.slot), test->when != tested.negated});
      arms_of_guard[node.outputs[0]] = std::move(arms);
    } else if (const auto* loop = node.as<action::While>()) {
      const std::uint64_t inner = trace::combine(index, region);
      list_accesses(*loop->condition, arms, trace::combine(inner, 0), graph_id, journal);
      arms.push_back({site, inner, true});  // the body may never run
      list_accesses(*loop->body, arms, trace::combine(inner, 1), graph_id, journal);
    }
  }
}

}  // namespace

void record_accesses(const Graph& graph, std::uint64_t graph_id, Journal& journal) {
  if (journal.recording()) list_accesses(graph, {}, graph_id, graph_id, journal);
}

}  // namespace samebits::engine
