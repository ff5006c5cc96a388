#include "ops/program.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <unordered_map>

#include "ops/formulas.h"
#include "ops/host.h"

namespace samebits::ops {
namespace {

struct Codes {
  int integer = -1;
  int reproducible = -1;
  int native = -1;
};

const Codes& codes_of(std::string_view name) {
  static const auto table = [] {
    std::unordered_map<std::string_view, Codes> codes;
    using namespace portable;
#define SB_REAL_ROW(name, result, body) codes[#name] = {-1, real_##name, real_##name};
#define SB_APPROXIMATION_ROW(name, own, library) codes[#name] = {-1, own_##name##_code, library_##name};
#define SB_INTEGER_ROW(name, result, body) codes[#name].integer = integer_##name;
#define SB_COMMON_ROW(name, result, body) codes[#name] = {common_##name, common_##name, common_##name};
    SB_REAL_FORMULAS(SB_REAL_ROW)
    SB_APPROXIMATIONS(SB_APPROXIMATION_ROW)
    SB_INTEGER_FORMULAS(SB_INTEGER_ROW)
    SB_COMMON_FORMULAS(SB_COMMON_ROW)
    return codes;
  }();
  return table.at(name);
}

int select_code(std::string_view name, DType operands, Numerics numerics) {
  const Codes& codes = codes_of(name);
  if (!is_float(operands)) return codes.integer;
  return numerics == Numerics::reproducible ? codes.reproducible : codes.native;
}

std::string_view cast_name(DType dtype) {
  static constexpr std::array<std::string_view, 7> kNames = {"to_bool",     "to_int32",   "to_int64",  "to_float16",
                                                             "to_bfloat16", "to_float32", "to_float64"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

int value_count(const Program& program) {
  return static_cast<int>(program.inputs.size() + program.instructions.size());
}

// Appends one op and returns its value. `dtype` is that of the last operand, which is never a mask.
int append(Program& program, const Call& call, std::span<const int> operands, DType dtype, DType result,
           Numerics numerics) {
  const int a = operands[operands.size() == 3 ? 1 : 0];
  program.instructions.push_back(
      {formula_code(call, dtype, numerics), working_dtype(dtype), a, operands.back(), operands[0]});
  // Rounding after every op is what gives narrow types the same bits fused or not.
  if (result == dtype && working_dtype(result) != result) {
    const int wide = value_count(program) - 1;
    program.instructions.push_back(
        {select_code(cast_name(result), dtype, numerics), working_dtype(dtype), wide, wide, wide});
  }
  return value_count(program) - 1;
}

void assign_slots(Program& program) {
  const int inputs = static_cast<int>(program.inputs.size());
  const int values = value_count(program);
  program.slots.resize(values);
  std::iota(program.slots.begin(), program.slots.end(), 0);
  program.slot_count = values;
  if (program.instructions.size() <= 2) return;

  std::vector<int> last_use = program.slots;
  for (int value = inputs; value < values; ++value) {
    const Program::Instruction& instruction = program.instructions[value - inputs];
    for (const int operand : {instruction.a, instruction.b, instruction.mask}) last_use[operand] = value;
  }
  for (const Program::Output& output : program.outputs) last_use[output.value] = values;
  std::vector<int> busy_until(inputs, values);
  for (int value = inputs; value < values; ++value) {
    const auto free = std::find_if(busy_until.begin(), busy_until.end(), [&](int until) { return until < value; });
    program.slots[value] = static_cast<int>(free - busy_until.begin());
    (free == busy_until.end() ? busy_until.emplace_back() : *free) = last_use[value];
  }
  program.slot_count = static_cast<int>(busy_until.size());
}

}  // namespace

int formula_code(const Call& call, DType operands, Numerics numerics) {
  return select_code(call.op->name == "cast" ? cast_name(call.attributes.dtype) : call.op->name, operands, numerics);
}

Program compile(const Fusion& fusion, Numerics numerics) {
  Program program{.shape = fusion.shape};
  std::vector<Program::Output> made;  // for the fusion's inputs, then for its steps
  for (const Type& input : fusion.inputs) {
    made.push_back({value_count(program), input.dtype});
    program.inputs.push_back({input.dtype, broadcast_axes(input.shape, fusion.shape)});
  }
  for (const Fusion::Step& step : fusion.steps) {
    std::vector<int> operands = step.operands;
    for (int& operand : operands) operand = made.at(operand).value;
    made.push_back(
        {append(program, step.call, operands, made[step.operands.back()].dtype, step.dtype, numerics), step.dtype});
  }
  for (const int step : fusion.outputs) program.outputs.push_back(made.at(fusion.inputs.size() + step));
  assign_slots(program);
  return program;
}

Program compile(const Call& call, std::span<const Tensor> inputs, const Type& result, Numerics numerics) {
  Program program{.shape = result.shape};
  program.inputs.reserve(inputs.size());
  for (const Tensor& input : inputs)
    program.inputs.push_back({input.dtype(), broadcast_axes(input.shape(), result.shape)});
  static constexpr std::array<int, 3> kInOrder = {0, 1, 2};
  const int value =
      append(program, call, {kInOrder.data(), inputs.size()}, inputs.back().dtype(), result.dtype, numerics);
  program.outputs.push_back({value, result.dtype});
  assign_slots(program);
  return program;
}

}  // namespace samebits::ops
