#include "src/engine/fused_kernel.h"

#include <algorithm>

namespace samebits::engine {
namespace {

bool add_once(std::vector<int>& list, int item) {
  if (std::find(list.begin(), list.end(), item) != list.end()) return false;
  list.push_back(item);
  return true;
}

}  // namespace

FusedKernel::FusedKernel(const Graph& graph, const Group& group, Runtime& runtime)
    : runtime_(runtime),
      device_(runtime.placer().requested(graph.nodes[group.nodes[0]].pin)),
      output_of_step_(group.nodes.size(), -1) {
  std::unordered_map<int, int> operand_of_slot;
  for (const int slot : group.inputs) {
    operand_of_slot[slot] = input_count();
    fusion_.inputs.push_back(graph.types[slot]);
  }
  for (const std::size_t index : group.nodes) {
    const Node& node = graph.nodes[index];
    ops::Fusion::Step step{node.as<action::Compute>()->call, {}, node.types[0].dtype};
    for (const int slot : node.inputs) step.operands.push_back(operand_of_slot.at(slot));
    operand_of_slot[node.outputs[0]] = input_count() + static_cast<int>(nodes_.size());
    fusion_.steps.push_back(std::move(step));
    nodes_.push_back(&node);
  }
  for (const int slot : group.outputs) {
    const int step = operand_of_slot.at(slot) - input_count();
    output_of_step_[step] = static_cast<int>(fusion_.outputs.size());
    fusion_.outputs.push_back(step);
  }
  fusion_.shape = nodes_[0]->types[0].shape;
  kernel_ = device_.prepare(fusion_);
  for (const int step : fusion_.outputs) collect_lineage(step, lineages_.emplace_back());
}

void FusedKernel::collect_lineage(int step, Lineage& lineage) const {
  for (const int operand : fusion_.steps[step].operands) {
    const int source = operand - input_count();
    if (source < 0 || output_of_step_[source] >= 0) {
      lineage.operands.push_back(operand);
    } else if (add_once(lineage.hidden_steps, source)) {
      collect_lineage(source, lineage);
    }
  }
}

std::vector<Value> FusedKernel::run(std::span<const Value> inputs, const Context& context) {
  std::vector<Value> outputs;
  for (ops::Tensor& tensor : kernel_(tensors_of(inputs))) outputs.push_back(make_value(std::move(tensor)));
  if (runtime_.journal().recording()) {
    record(inputs, outputs, context);
    probe(inputs, outputs, context);
  }
  return outputs;
}

void FusedKernel::record(std::span<const Value> inputs, std::span<const Value> outputs, const Context& context) {
  for (std::size_t step = 0; step < nodes_.size(); ++step) {
    const int mask = fusion_.steps[step].operands[0];
    if (mask < input_count()) runtime_.note_choice(*nodes_[step], fusion_.steps[step].call, *inputs[mask], context);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Node& node = *nodes_[fusion_.outputs[i]];
    trace::Op event{.device = device_.info().id, .host_inputs = digest_of(node.as<action::Compute>()->call.attributes)};
    std::vector<Value> operands;
    operands.reserve(lineages_[i].operands.size());
    for (const int operand : lineages_[i].operands) {
      const bool outside = operand < input_count();
      operands.push_back(outside ? inputs[operand] : outputs[output_of_step_[operand - input_count()]]);
    }
    for (const int step : lineages_[i].hidden_steps) {
      event.replaces.push_back(context.identify(nodes_[step]->origin.identity));
    }
    runtime_.record_op(node, std::move(event), outputs[i], operands, context);
  }
}

// The oracle judges single ops, so the hidden steps run again one by one. For the outputs it judges the fused kernel's
// own values.
void FusedKernel::probe(std::span<const Value> inputs, std::span<const Value> outputs, const Context& context) {
  Prober& prober = runtime_.prober();
  std::vector<ops::Tensor> values = tensors_of(inputs);
  const bool due = prober.due(nodes_.back()->origin.site, values);
  if (!due && !prober.has_requests()) return;
  for (std::size_t step = 0; step < nodes_.size(); ++step) {
    const Node& node = *nodes_[step];
    const auto& compute = *node.as<action::Compute>();
    std::vector<ops::Tensor> operands;
    for (const int operand : fusion_.steps[step].operands) operands.push_back(values[operand]);
    const int output = output_of_step_[step];
    values.push_back(output >= 0 ? outputs[output]->tensor : device_.run(compute.call, operands, node.types[0]));
    prober.probe_node(device_, node, compute, operands, values.back(), due, context);
  }
}

}  // namespace samebits::engine
