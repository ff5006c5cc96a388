#include "src/engine/builder.h"

#include "src/engine/error.h"

namespace samebits::engine {
namespace {

// Eager mode creates a lazy variable once, with the draws of its first value. The graph must not draw them again.
void mark_initialising_draws(Graph& graph) {
  struct Use {
    bool general = false;
    const Variable* initialises = nullptr;
  };
  std::vector<Use> uses(graph.types.size());
  for (const int output : graph.outputs) uses[output].general = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    Use use{.general = true};
    if (const auto* assign = node->as<action::Assign>(); assign != nullptr && assign->initialise) {
      use = {.initialises = assign->variable};
    } else if (node->as<action::Compute>() != nullptr || node->as<action::Alias>() != nullptr) {
      use = uses[node->outputs[0]];
    } else if (auto* sample = node->as<action::Sample>(); sample != nullptr && !uses[node->outputs[0]].general) {
      sample->initialises = uses[node->outputs[0]].initialises;
    }
    for (const int input : node->inputs) {
      uses[input].general |= use.general;
      if (use.initialises != nullptr) uses[input].initialises = use.initialises;
    }
  }
}

}  // namespace

void reject_leaked_value(SiteId site) {
  throw Error(site,
              "this tensor was made while a graph, a branch or a loop body was traced, and has no value outside it; "
              "return it from that function, or keep it in a variable");
}

Value Builder::new_value(ops::Type type) {
  auto value = std::make_shared<ValueData>();
  value->builder = id_;
  value->slot = static_cast<int>(graph_.types.size());
  value->traced_type = type;
  graph_.types.push_back(std::move(type));
  return value;
}

Value Builder::add_argument(const ValueData& example) {
  Value argument = new_value(example.type());
  argument->provenance = example.provenance;
  graph_.arguments.push_back(argument->slot);
  return argument;
}

bool Builder::encloses_this(std::uint64_t builder) const {
  return parent_ != nullptr && (parent_->id_ == builder || parent_->encloses_this(builder));
}

int Builder::slot_of(const Value& value, SiteId site) {
  if (value->builder == id_) return value->slot;
  if (const auto known = outside_slots_.find(value.get()); known != outside_slots_.end()) return known->second;
  if (value->symbolic() && !encloses_this(value->builder)) reject_leaked_value(site);
  const int slot = new_value(value->type())->slot;
  if (value->symbolic()) {
    graph_.captures.push_back(value);
    graph_.capture_slots.push_back(slot);
  } else {
    graph_.nodes.push_back({.action = action::Constant{value}, .types = {value->type()}, .outputs = {slot}});
  }
  return outside_slots_[value.get()] = slot;
}

std::vector<Value> Builder::add(Node node, std::span<const Value> inputs) {
  node.inputs.clear();
  node.outputs.clear();
  for (const Value& input : inputs) node.inputs.push_back(slot_of(input, node.origin.site));
  node.guard = guard ? slot_of(guard, node.origin.site) : -1;
  std::vector<Value> outputs;
  for (const ops::Type& type : node.types) {
    outputs.push_back(new_value(type));
    node.outputs.push_back(outputs.back()->slot);
  }
  graph_.nodes.push_back(std::move(node));
  return outputs;
}

Graph Builder::finish(std::span<const Value> outputs, SiteId site) {
  for (const Value& output : outputs) graph_.outputs.push_back(slot_of(output, site));
  mark_initialising_draws(graph_);
  return std::move(graph_);
}

}  // namespace samebits::engine
