// One vectorised loop for each row of formulas.h.
#pragma once

#include <string_view>

#include "ops/tensor.h"

namespace samebits::ops::nn {

constexpr int kMaxOperands = 4;

// `operands` has kMaxOperands entries, and `out` overlaps none of them.
using FormulaLoop = void (*)(const void* const* operands, void* out, std::int64_t count);

struct NamedLoop {
  std::string_view name;
  std::size_t arity = 0;
  FormulaLoop loop = nullptr;
};

// For float32 or float64, on the best SIMD target. The loop is null if no formula has the name.
NamedLoop find_formula(std::string_view name, DType dtype);

}  // namespace samebits::ops::nn
