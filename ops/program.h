// Elementwise work as a list of formulas, which each device interprets a block of elements at a time.
#pragma once

#include "ops/device.h"
#include "ops/shapes.h"

namespace samebits::ops {

// Values are numbered: first the inputs, then one for each instruction. A value is held in its working type.
struct Program {
  struct Input {
    DType dtype;
    std::vector<Axis> axes;  // how it broadcasts to the result
    bool dense() const { return axes.size() == 1 && axes[0].from == 1; }
    bool scalar() const { return axes.size() == 1 && axes[0].from == 0; }
  };
  struct Instruction {
    int code;        // a portable::Code
    DType operands;  // their working type
    int a;           // an operand that the formula does not read repeats `a`
    int b;
    int mask;
  };
  struct Output {
    int value;
    DType dtype;
  };

  Shape shape;
  std::vector<Input> inputs;
  std::vector<Instruction> instructions;
  std::vector<Output> outputs;
  // Where each value is kept. An input keeps the slot of its own number, and no result shares one with its operands.
  std::vector<int> slots;
  int slot_count = 0;
};

Program compile(const Fusion& fusion, Numerics numerics);
Program compile(const Call& call, std::span<const Tensor> inputs, const Type& result, Numerics numerics);

// The portable::Code of an elementwise call on operands of that dtype.
int formula_code(const Call& call, DType operands, Numerics numerics);

}  // namespace samebits::ops
