// The op table. An op is described once; eager mode, graph mode and the scripts all read that description.
//
// Operands of an op have one dtype (callers insert casts), except indices, which are int32 or int64, and the mask of
// `where`. Elementwise ops broadcast as in NumPy. Negative axes count from the end.
//
// The rows are in ops/table/. What they read of the Attributes:
//
//   elementwise  cast{dtype}
//   reductions   {axes, keepdims}; argmax {axes: one}, which gives int32
//   products     matmul {transpose_a, transpose_b}: rank 2 or more; leading axes are equal, or one side has none
//   indexing     gather(x, indices), scatter_add(x, indices, updates): along axis 0, indices of any shape
//   layout       reshape{shape, one may be -1} broadcast_to{shape} transpose{axes} concatenate{axes: one}
//                slice{begin, step, shape}: per axis the first index, a non-zero step and the result's length
//                pad{begin, step, shape}: the adjoint of slice, which places x into zeros of that shape
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "ops/tensor.h"

namespace samebits::ops {

struct Attributes {
  std::vector<std::int64_t> axes;  // a reduction over no axes reduces none
  bool keepdims = false;
  Shape shape;
  std::vector<std::int64_t> begin;
  std::vector<std::int64_t> step;
  DType dtype = DType::float32;
  bool transpose_a = false;
  bool transpose_b = false;
  bool operator==(const Attributes&) const = default;
};

struct Op;

struct Call {
  const Op* op = nullptr;
  Attributes attributes;
  bool operator==(const Call&) const = default;
};

// Gradients are written against this interface, so that one definition serves eager and traced execution.
class Emitter {
 public:
  using Ref = int;
  virtual ~Emitter() = default;
  virtual Ref apply(const Call& call, std::span<const Ref> inputs) = 0;
  virtual Ref scalar(double value, DType dtype) = 0;
  virtual Type type(Ref value) const = 0;
};

struct Backward {
  Emitter& emitter;
  const Attributes& attributes;
  std::span<const Emitter::Ref> inputs;
  Emitter::Ref output;
  Emitter::Ref output_gradient;
  std::size_t input;  // the input whose gradient is wanted; always a float
};

enum class Kind : std::uint8_t { elementwise, reduction, product, indexing, layout };

struct Op {
  std::string_view name;
  Kind kind = Kind::elementwise;
  int arity = 1;             // -1 for any number
  bool floats_only = false;  // callers cast integers and bools to float32 first
  bool accumulates = false;  // adds many floats, so that its bits depend on the order
  bool approximate = false;  // IEEE 754 does not fix its rounding, so that its bits depend on the maths library
  // Validates a call and gives its result's type. Throws Error.
  std::function<Type(const Attributes&, std::span<const Type>)> infer;
  // Gives a value of the input's own type, broadcasting undone. Empty where no gradient flows.
  std::function<std::optional<Emitter::Ref>(const Backward&)> gradient;
  int ulp_limit = 1;  // elementwise ops: the error that OpenCL allows a device
};

std::span<const Op* const> all_ops();
const Op* find_op(std::string_view name);
const Op& op(std::string_view name);  // for names that are known to exist

}  // namespace samebits::ops
