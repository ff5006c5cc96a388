// A graph that has been simplified and scheduled, and runs without the script.
#pragma once

#include <memory>

#include "src/engine/fused_kernel.h"

namespace samebits::engine {

class Program {
 public:
  Program(Graph graph, Runtime& runtime);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  std::vector<Value> run(std::span<const Value> arguments, std::span<const Value> captures, Context& context);

  const Graph& graph() const { return graph_; }

 private:
  struct Instruction {
    Group group;
    std::vector<int> last_uses;  // slots to free afterwards
    std::unique_ptr<FusedKernel> fused;
    std::unique_ptr<Program> loop_condition;
    std::unique_ptr<Program> loop_body;
  };

  void mark_last_uses();
  std::vector<Value> run_loop(const Instruction& instruction, std::span<const Value> inputs, Context context);

  Graph graph_;
  Runtime& runtime_;
  std::vector<Instruction> instructions_;
};

}  // namespace samebits::engine
