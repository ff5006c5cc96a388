// Runs an elementwise formula over strided operands.
#pragma once

#include <variant>

#include "ops/nn/array.h"

namespace samebits::ops::nn {

using Operand = std::variant<Array, double>;

// `formula` is a row of formulas.h, or one of the maths of scenarios. The operands are floats of any type, which
// broadcast to `out` and are converted to its working type. `out` may be one of them.
void apply(Workers& workers, const std::string& formula, const Array& out, const std::vector<Operand>& operands);

}  // namespace samebits::ops::nn
