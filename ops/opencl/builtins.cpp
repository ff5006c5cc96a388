#include "ops/opencl/builtins.h"

#include <fmt/format.h>

#include "ops/backend.h"

namespace samebits::ops::opencl {

extern const char kProgramSource[];  // written by embed.py

// The three counts; for each input its dtype, rank and axes; for each instruction six words; two for each output.
std::vector<std::int32_t> encode(const Program& program) {
  std::vector<std::int32_t> words;
  const auto put = [&](auto... values) { (words.push_back(static_cast<std::int32_t>(values)), ...); };
  const std::vector<int>& slots = program.slots;
  put(program.inputs.size(), program.instructions.size(), program.outputs.size());
  for (const Program::Input& input : program.inputs) {
    put(input.dtype, input.axes.size());
    for (auto axis = input.axes.rbegin(); axis != input.axes.rend(); ++axis) put(axis->length, axis->from);
  }
  std::size_t value = program.inputs.size();
  for (const Program::Instruction& step : program.instructions) {
    put(step.code, step.operands, slots[step.a], slots[step.b], slots[step.mask], slots[value++]);
  }
  for (const Program::Output& output : program.outputs) put(output.dtype, slots[output.value]);
  return words;
}

Builtins::Builtins(Runtime& runtime)
    : block(runtime.is_cpu() ? 256 : 1),
      tile_rows(runtime.is_cpu() ? 6 : 16),
      runtime_(runtime),
      group_size_(runtime.is_cpu() ? 1 : kSumLanes) {}

OwnedProgram Builtins::build(bool wide) const {
  // A step keeps one value, and needs one more while it is rounded to a narrow type.
  const std::size_t slots = kMaxFusionInputs + kMaxFusionSteps + 1;
  std::string options =
      fmt::format("-w -DSB_LANES={} -DSB_CHUNK={} -DSB_BLOCK={} -DSB_SLOTS={} -DSB_TILE_ROWS={} -DSB_TILE_COLUMNS={}",
                  kSumLanes, kSumChunk, block, slots, tile_rows, kTileColumns);
  if (runtime_.is_cpu()) options += " -DSB_CPU";
  if (wide) options += has_float64() ? " -DSB_WIDE -DSB_FLOAT64" : " -DSB_WIDE";
  if (has_atomics(wide ? DType::float64 : DType::float32)) options += " -DSB_ATOMICS";
  try {
    return runtime_.build(kProgramSource, options);
  } catch (const BuildError& log) {
    throw DeviceError(fmt::format("{} cannot build the built-in kernels:\n{}", runtime_.info().id, log.what()));
  }
}

cl_kernel Builtins::kernel(const std::string& name, DType dtype) {
  if (dtype == DType::float64 && !has_float64()) throw Error(fmt::format("{} has no float64", runtime_.info().id));
  const bool wide = size_of(dtype) == 8;
  Compiled& compiled = compiled_[wide ? 1 : 0];
  if (!compiled.program) compiled.program = build(wide);
  OwnedKernel& kernel = compiled.kernels[name];
  if (!kernel) {
    cl_int status = CL_SUCCESS;
    kernel.reset(clCreateKernel(compiled.program.get(), name.c_str(), &status));
    check(status, "clCreateKernel");
  }
  return kernel.get();
}

cl_kernel Builtins::typed(const std::string& name, DType dtype) {
  return kernel(name + (is_float(dtype) ? "_real" : "_integer"), dtype);
}

void Builtins::launch_groups(cl_kernel kernel, std::int64_t groups, std::initializer_list<Argument> arguments) {
  launch_items(kernel, groups * group_size_, arguments);
}

void Builtins::launch_items(cl_kernel kernel, std::int64_t items, std::span<const Argument> arguments) {
  runtime_.launch(kernel, {{items, 1}, {group_size_, 1}}, arguments);
}

void Builtins::launch_each(cl_kernel kernel, std::int64_t count, std::int64_t cost,
                           std::initializer_list<Argument> arguments) {
  const std::int64_t share = ceil_divide(block, cost);
  std::vector<Argument> all = {count, share};
  all.insert(all.end(), arguments);
  launch_items(kernel, ceil_divide(count, share), all);
}

}  // namespace samebits::ops::opencl
