#include "ops/nn/elementwise.h"

#include <array>
#include <cstring>
#include <numeric>

#include "ops/backend.h"
#include "ops/cpu/loops.h"
#include "ops/formulas.h"
#include "ops/host.h"
#include "ops/nn/formula_loops.h"

namespace samebits::ops::nn {
namespace {

constexpr int64_t kBlock = 512;

// The extra line keeps blocks from competing for the same sets of the cache.
struct alignas(64) Block {
  std::byte bytes[kBlock * 8 + 64];
};

cpu::Loop shared_loop(DType dtype, portable::Code code) { return cpu::loops().formulas[static_cast<int>(dtype)][code]; }

// A loop of scenarios, or one of this folder.
class Computation {
 public:
  Computation(std::string_view name, DType dtype, std::size_t operands) : own_(find_formula(name, dtype)) {
    struct Shared {
      std::string_view name;
      std::size_t arity;
      portable::Code code;
    };
    using namespace portable;
    static constexpr Shared kShared[] = {
        {"exp", 1, own_exp_code}, {"log", 1, own_log_code},         {"log1p", 1, own_log1p_code},
        {"sin", 1, own_sin_code}, {"cos", 1, own_cos_code},         {"tanh", 1, own_tanh_code},
        {"sqrt", 1, real_sqrt},   {"sigmoid", 1, own_sigmoid_code}, {"pow", 2, own_pow_code},
        {"add", 2, real_add},     {"multiply", 2, real_multiply}};
    for (const Shared& formula : kShared) {
      if (formula.name != name) continue;
      shared_ = shared_loop(dtype, formula.code);
      own_.arity = formula.arity;
    }
    if (own_.arity == 0) throw Error("there is no formula named " + std::string(name));
    require(own_.arity == operands, "the formula takes another number of operands");
  }

  void operator()(const void* const* operands, void* out, int64_t count) const {
    if (shared_ == nullptr) return own_.loop(operands, out, count);
    shared_(operands[0], operands[own_.arity - 1], nullptr, out, count);
  }

 private:
  NamedLoop own_;
  cpu::Loop shared_ = nullptr;
};

// The elements of one array, in the order in which the result lies in memory.
class Walk {
 public:
  Walk() = default;
  Walk(const Array& array, const Shape& shape, const Shape& order)
      : data_(array.as<std::byte>()), dtype_(array.dtype), size_(static_cast<int64_t>(size_of(array.dtype))) {
    require(is_float(dtype_), "expected a floating-point tensor");
    const Shape strides = broadcast_strides(array, shape);
    for (const int64_t axis : order) {
      if (shape[axis] == 1) continue;
      if (!axes_.empty() && axes_.back().length * axes_.back().from == strides[axis]) {
        axes_.back().length *= shape[axis];
      } else {
        axes_.push_back({shape[axis], strides[axis]});
      }
    }
    if (axes_.empty()) axes_.push_back({1, 1});
  }

  DType dtype() const { return dtype_; }
  std::byte* start() const { return data_; }
  bool adjacent() const { return axes_.size() == 1 && axes_[0].from == 1; }
  bool constant() const { return axes_.size() == 1 && axes_[0].from == 0; }
  bool repeats() const {
    return std::any_of(axes_.begin(), axes_.end(), [](const Axis& axis) { return axis.from == 0; });
  }

  // Whether the two share memory other than element for element. Arrays with gaps are assumed not to.
  bool overlaps_partly(const Walk& other) const {
    if (!gapless() || !other.gapless() || data_ >= other.end() || other.data_ >= end()) return false;
    return data_ != other.data_ || !adjacent() || !other.adjacent() || size_ != other.size_;
  }

  // Null unless these elements are adjacent in memory.
  std::byte* in_place(int64_t first, int64_t count) const {
    if (adjacent()) return data_ + first * size_;
    return axes_[0].from == 1 && first % axes_[0].length + count <= axes_[0].length ? address(first) : nullptr;
  }

  // Copies elements to a block, or back from it.
  void copy(int64_t first, int64_t count, std::byte* block, bool back) const {
    with_element_size(size_, [&]<class T>(T) {
      const int64_t stride = axes_[0].from;
      for (int64_t done = 0, run = 0; done < count; done += run) {
        run = std::min(count - done, axes_[0].length - (first + done) % axes_[0].length);
        T* stored = reinterpret_cast<T*>(address(first + done));
        T* packed = reinterpret_cast<T*>(block) + done;
        if (stride == 1) {
          std::memcpy(back ? stored : packed, back ? packed : stored, run * sizeof(T));
        } else if (back) {
          for (int64_t i = 0; i < run; ++i) std::memcpy(stored + i * stride, packed + i, sizeof(T));
        } else {
          for (int64_t i = 0; i < run; ++i) std::memcpy(packed + i, stored + i * stride, sizeof(T));
        }
      }
    });
  }

 private:
  std::byte* address(int64_t index) const {
    int64_t offset = 0;
    for (const Axis& axis : axes_) {
      offset += index % axis.length * axis.from;
      index /= axis.length;
    }
    return data_ + offset * size_;
  }

  int64_t span() const {
    int64_t elements = 1;
    for (const Axis& axis : axes_) elements += (axis.length - 1) * axis.from;
    return elements;
  }

  std::byte* end() const { return data_ + span() * size_; }

  bool gapless() const {
    int64_t elements = 1;
    for (const Axis& axis : axes_) elements *= axis.length;
    return !repeats() && elements == span();
  }

  std::byte* data_ = nullptr;
  DType dtype_ = DType::float32;
  int64_t size_ = 0;
  std::vector<Axis> axes_;  // innermost first
};

// Gives some elements in the working type, in `block` if need be.
const void* load(const Walk& walk, DType working, int64_t first, int64_t count, Block& block) {
  Block stored, widened;
  DType dtype = walk.dtype();
  const std::byte* values = walk.in_place(first, count);
  if (values == nullptr) {
    std::byte* packed = dtype == working ? block.bytes : stored.bytes;
    walk.copy(first, count, packed, false);
    values = packed;
  }
  if (const cpu::Loop widen = cpu::loops().widen[static_cast<int>(dtype)]) {
    dtype = DType::float32;
    std::byte* wide = dtype == working ? block.bytes : widened.bytes;
    widen(values, nullptr, nullptr, wide, count);
    values = wide;
  }
  if (dtype == working) return values;
  const portable::Code cast = working == DType::float64 ? portable::common_to_float64 : portable::common_to_float32;
  shared_loop(dtype, cast)(values, values, nullptr, block.bytes, count);
  return block.bytes;
}

// Writes the block's working values to the array, and may overwrite the block.
void store(const Walk& walk, int64_t first, int64_t count, Block& block) {
  if (const cpu::Loop narrow = cpu::loops().narrow[static_cast<int>(walk.dtype())]) {
    Block rounded;
    const portable::Code cast = walk.dtype() == DType::float16 ? portable::real_to_float16 : portable::real_to_bfloat16;
    shared_loop(DType::float32, cast)(block.bytes, block.bytes, nullptr, rounded.bytes, count);
    narrow(rounded.bytes, nullptr, nullptr, block.bytes, count);
  }
  walk.copy(first, count, block.bytes, true);
}

}  // namespace

void apply(Workers& workers, const std::string& formula, const Array& out, const std::vector<Operand>& operands) {
  const DType working = working_dtype(out.dtype);
  Shape order(out.rank());
  std::iota(order.rbegin(), order.rend(), 0);
  if (!out.dense())
    std::sort(order.begin(), order.end(), [&](auto a, auto b) { return out.strides[a] < out.strides[b]; });
  const Walk result(out, out.shape, order);
  const Computation compute(formula, working, operands.size());
  const int64_t size = out.size();

  std::array<Walk, kMaxOperands> walks;
  bool direct = out.dtype == working;  // whether a loop may write straight to the result
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Array* array = std::get_if<Array>(&operands[i]);
    if (array == nullptr) continue;
    walks[i] = Walk(*array, out.shape, order);
    require(size == 0 || !result.overlaps_partly(walks[i]),
            "unsupported operation: some elements of an input and of the written-to tensor refer to a single memory "
            "location. Please clone() the tensor before performing the operation.");
    direct = direct && walks[i].start() != result.start();
  }
  if (size == 0) return;
  require(!result.repeats(),
          "unsupported operation: more than one element of the written-to tensor refers to a single memory location. "
          "Please clone() the tensor before performing the operation.");

  workers.split(ceil_divide(size, kBlock), 4 * kBlock, [&](int64_t begin, int64_t end) {
    Block blocks[kMaxOperands + 1];
    Block& results = blocks[kMaxOperands];
    const void* values[kMaxOperands] = {};
    for (int64_t block = begin; block < end; ++block) {
      const int64_t first = block * kBlock;
      const int64_t count = std::min(kBlock, size - first);
      for (std::size_t i = 0; i < operands.size(); ++i) {
        const double* number = std::get_if<double>(&operands[i]);
        if (block > begin && (number != nullptr || walks[i].constant())) continue;
        values[i] = number != nullptr ? blocks[i].bytes : load(walks[i], working, first, count, blocks[i]);
        if (number == nullptr) continue;
        with_real_type(working, [&]<class T>(T) {
          std::fill_n(reinterpret_cast<T*>(blocks[i].bytes), count, static_cast<T>(*number));
        });
      }
      std::byte* target = direct ? result.in_place(first, count) : nullptr;
      compute(values, target != nullptr ? target : results.bytes, count);
      if (target == nullptr) store(result, first, count, results);
    }
  });
}

}  // namespace samebits::ops::nn
