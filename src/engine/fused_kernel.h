// A group of elementwise nodes that runs as one kernel. The trace still accounts for each node.
#pragma once

#include "src/engine/runtime.h"
#include "src/engine/schedule.h"

namespace samebits::engine {

class FusedKernel {
 public:
  // The graph must outlive the kernel.
  FusedKernel(const Graph& graph, const Group& group, Runtime& runtime);

  std::vector<Value> run(std::span<const Value> inputs, const Context& context);

 private:
  // The steps and operands that lead to one output, back as far as the kernel's inputs and its other outputs.
  struct Lineage {
    std::vector<int> operands;
    std::vector<int> hidden_steps;
  };

  void collect_lineage(int step, Lineage& lineage) const;
  void record(std::span<const Value> inputs, std::span<const Value> outputs, const Context& context);
  void probe(std::span<const Value> inputs, std::span<const Value> outputs, const Context& context);
  int input_count() const { return static_cast<int>(fusion_.inputs.size()); }

  Runtime& runtime_;
  ops::Device& device_;
  std::vector<const Node*> nodes_;
  ops::Fusion fusion_;
  ops::Kernel kernel_;
  std::vector<int> output_of_step_;  // -1 for a step whose result never exists
  std::vector<Lineage> lineages_;
};

}  // namespace samebits::engine
