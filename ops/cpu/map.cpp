// Runs a Program block by block, so that intermediate values never leave the cache.
#include <hwy/aligned_allocator.h>

#include <array>
#include <cstring>

#include "ops/cpu/kernels.h"
#include "ops/cpu/loops.h"
#include "ops/host.h"

namespace samebits::ops::cpu {
namespace {

constexpr std::int64_t kBlock = 512;
// The extra line keeps the slots from competing for the same sets of the cache.
constexpr std::size_t kSlotBytes = kBlock * 8 + 64;
// Operands of this many elements are unlikely to be in the second-level cache.
constexpr std::int64_t kWorthPrefetching = 1 << 17;

// Kept from call to call, since small ops cannot afford to allocate.
struct Scratch {
  hwy::AlignedFreeUniquePtr<std::byte[]> slots;
  int slot_count = 0;
  std::vector<const std::byte*> values;  // where each value's block is now
};

class Interpreter {
 public:
  Interpreter(const Program& program, std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
              Scratch& scratch)
      : program_(program), inputs_(inputs), outputs_(outputs), scratch_(scratch) {
    if (scratch.slot_count <= program.slot_count) {
      scratch.slot_count = program.slot_count + 1;
      scratch.slots = hwy::AllocateAligned<std::byte>(scratch.slot_count * kSlotBytes);
    }
    scratch.values.resize(program.slots.size());
  }

  void run(std::int64_t begin, std::int64_t end) {
    for (first_ = begin; first_ < end; first_ += kBlock) {
      count_ = std::min(kBlock, end - first_);
      int value = 0;
      for (const Program::Input& input : program_.inputs) {
        if (first_ == begin || !input.scalar()) scratch_.values[value] = load(input, value);
        ++value;
      }
      const bool prefetching = end - begin >= kWorthPrefetching && first_ + 2 * kBlock <= end;
      for (std::size_t step = 0; step < program_.instructions.size(); ++step) {
        if (prefetching) prefetch_share(step);
        execute(program_.instructions[step], value++);
      }
      for (std::size_t i = 0; i < outputs_.size(); ++i) store(i);
    }
  }

 private:
  static std::size_t row(DType dtype) { return static_cast<std::size_t>(dtype); }
  std::byte* slot(int index) const { return scratch_.slots.get() + index * kSlotBytes; }
  std::byte* output_block(std::size_t i) const { return outputs_[i] + first_ * size_of(program_.outputs[i].dtype); }

  // Memory would be idle while a block is processed in the cache, so each step prefetches a share of the next blocks.
  // Inlined by force: GCC takes a function that only prefetches to have no effect, and drops the call.
  [[gnu::always_inline]] void prefetch_share(std::size_t step) const {
    const std::size_t inputs = program_.inputs.size();
    for (std::size_t i = step; i < inputs + outputs_.size(); i += program_.instructions.size()) {
      if (i < inputs && !program_.inputs[i].dense()) continue;
      const std::size_t size = size_of(i < inputs ? program_.inputs[i].dtype : program_.outputs[i - inputs].dtype);
      const std::byte* next = (i < inputs ? inputs_[i] : outputs_[i - inputs]) + (first_ + kBlock) * size;
      for (std::size_t line = 0; line < kBlock * size; line += 64) __builtin_prefetch(next + line);
    }
  }

  const std::byte* load(const Program::Input& input, int value) const {
    const Loop widen = loops_.widen[row(input.dtype)];
    const std::byte* stored = inputs_[value];
    if (input.dense()) {
      stored += first_ * size_of(input.dtype);
    } else {
      std::byte* expanded = slot(widen != nullptr ? program_.slot_count : value);
      expand(stored, size_of(input.dtype), input.axes, first_, count_, expanded);
      stored = expanded;
    }
    if (widen == nullptr) return stored;
    widen(stored, nullptr, nullptr, slot(value), count_);
    return slot(value);
  }

  // A result that needs no narrowing goes straight to its tensor.
  void execute(const Program::Instruction& instruction, int value) {
    std::byte* out = slot(program_.slots[value]);
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const Program::Output& output = program_.outputs[i];
      if (output.value == value && working_dtype(output.dtype) == output.dtype) out = output_block(i);
    }
    std::vector<const std::byte*>& values = scratch_.values;
    const Loop loop = loops_.formulas[row(instruction.operands)][instruction.code];
    loop(values[instruction.a], values[instruction.b], values[instruction.mask], out, count_);
    values[value] = out;
  }

  void store(std::size_t i) const {
    const Program::Output& output = program_.outputs[i];
    const std::byte* value = scratch_.values[output.value];
    if (const Loop narrow = loops_.narrow[row(output.dtype)]) {
      narrow(value, nullptr, nullptr, output_block(i), count_);
    } else if (value != output_block(i)) {
      std::memcpy(output_block(i), value, count_ * size_of(output.dtype));
    }
  }

  const Loops& loops_ = loops();
  const Program& program_;
  std::span<const std::byte* const> inputs_;
  std::span<std::byte* const> outputs_;
  Scratch& scratch_;
  std::int64_t first_ = 0;
  std::int64_t count_ = 0;
};

}  // namespace

std::vector<Tensor> map(Workers& workers, const Program& program, std::span<const Tensor> inputs) {
  std::array<const std::byte*, kMaxFusionInputs> sources{};
  std::array<std::byte*, kMaxFusionOutputs> targets{};
  for (std::size_t i = 0; i < inputs.size(); ++i) sources.at(i) = inputs[i].bytes().data();
  std::vector<Tensor> outputs;
  outputs.reserve(program.outputs.size());
  for (const Program::Output& output : program.outputs) {
    Blank blank({output.dtype, program.shape});
    targets.at(outputs.size()) = blank.data;
    outputs.push_back(std::move(blank.tensor));
  }
  const std::int64_t count = element_count(program.shape);
  workers.split(ceil_divide(count, kBlock), kBlock * std::ssize(program.slots),
                [&](std::int64_t begin, std::int64_t end) {
                  thread_local Scratch scratch;
                  Interpreter(program, sources, {targets.data(), outputs.size()}, scratch)
                      .run(begin * kBlock, std::min(end * kBlock, count));
                });
  return outputs;
}

}  // namespace samebits::ops::cpu
