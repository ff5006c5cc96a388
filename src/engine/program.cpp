#include "src/engine/program.h"

#include "src/engine/simplify.h"

namespace samebits::engine {

Program::Program(Graph graph, Runtime& runtime) : graph_(std::move(graph)), runtime_(runtime) {
  simplify(graph_);
  for (Group& group : schedule(graph_, runtime.placer(), !runtime.dataflow().wanted())) {
    Instruction instruction{std::move(group)};
    if (instruction.group.nodes.size() > 1) {
      instruction.fused = std::make_unique<FusedKernel>(graph_, instruction.group, runtime);
    } else {
      const Node& node = graph_.nodes[instruction.group.nodes[0]];
      instruction.group.inputs = node.inputs;  // a group lists a repeated operand once
      if (const auto* loop = node.as<action::While>()) {
        instruction.loop_condition = std::make_unique<Program>(*loop->condition, runtime);
        instruction.loop_body = std::make_unique<Program>(*loop->body, runtime);
      }
    }
    instructions_.push_back(std::move(instruction));
  }
  mark_last_uses();
}

void Program::mark_last_uses() {
  std::vector<bool> used_later(graph_.types.size());
  for (const int output : graph_.outputs) used_later[output] = true;
  for (const Node& node : graph_.nodes) {
    if (node.guard >= 0) used_later[node.guard] = true;
  }
  for (auto instruction = instructions_.rbegin(); instruction != instructions_.rend(); ++instruction) {
    for (const int input : instruction->group.inputs) {
      if (!used_later[input]) instruction->last_uses.push_back(input);
      used_later[input] = true;
    }
  }
}

std::vector<Value> Program::run(std::span<const Value> arguments, std::span<const Value> captures, Context& context) {
  std::vector<Value> slots(graph_.types.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) slots[graph_.arguments[i]] = arguments[i];
  for (std::size_t i = 0; i < captures.size(); ++i) slots[graph_.capture_slots[i]] = captures[i];
  std::vector<Value> inputs;
  for (const Instruction& instruction : instructions_) {
    const Group& group = instruction.group;
    const Node& node = graph_.nodes[group.nodes[0]];
    inputs.clear();
    for (const int input : group.inputs) inputs.push_back(slots[input]);
    for (const int input : instruction.last_uses) slots[input].reset();
    if ((node.guard >= 0 && !slots[node.guard]) || !can_run(node, inputs)) continue;
    if (instruction.fused || instruction.loop_body) {
      auto outputs =
          instruction.fused ? instruction.fused->run(inputs, context) : run_loop(instruction, inputs, context);
      for (std::size_t i = 0; i < outputs.size(); ++i) slots[group.outputs[i]] = std::move(outputs[i]);
    } else if (Value output = runtime_.execute(node, inputs, context)) {
      slots[node.outputs[0]] = std::move(output);
    }
  }
  std::vector<Value> results;
  for (const int output : graph_.outputs) results.push_back(slots[output]);
  return results;
}

std::vector<Value> Program::run_loop(const Instruction& instruction, std::span<const Value> inputs, Context context) {
  const Node& node = graph_.nodes[instruction.group.nodes[0]];
  const auto& loop = *node.as<action::While>();
  const LoopInputs parts(loop, inputs);
  context.kernel_salt = trace::combine(loop.kernel, context.kernel_salt);
  context.scopes.insert(context.scopes.end(), loop.scopes.begin(), loop.scopes.end());
  context.scopes.emplace_back();
  std::vector<Value> state(parts.state.begin(), parts.state.end());
  for (std::uint64_t iteration = 0;; ++iteration) {
    context.scopes.back() = condition_scope(iteration);
    const Value predicate = instruction.loop_condition->run(state, parts.condition_captures, context)[0];
    if (!runtime_.steer(*predicate, {node.origin.site, 0}, context)) return state;
    context.scopes.back() = body_scope(iteration);
    state = instruction.loop_body->run(state, parts.body_captures, context);
  }
}

}  // namespace samebits::engine
