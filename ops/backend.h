// The part of a device that is the same everywhere: it lowers each op to a few primitives, and deals with empty
// tensors, narrow types and bad indices, so that no kernel has to.
#pragma once

#include "ops/device.h"
#include "ops/program.h"

namespace samebits::ops {

// The order of a reproducible sum; see docs/numerics.md. These can never change.
constexpr std::int64_t kSumLanes = 64;
constexpr std::int64_t kSumChunk = 4096;

// From this many terms on, native sums and scatters are shared among threads.
constexpr std::int64_t kLargeAccumulation = 32768;

inline std::int64_t ceil_divide(std::int64_t count, std::int64_t by) { return (count + by - 1) / by; }

enum class Reducer : std::uint8_t { sum, max, min, argmax };

// A reduction of the middle axis of an array of this shape.
struct Extent {
  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
};

// A strided copy into a new tensor. Offsets are in elements.
struct Piece {
  const Tensor* source = nullptr;
  std::int64_t from = 0;
  std::int64_t to = 0;
  std::vector<Axis> axes;
};

// The type of a draw's result. Throws Error when the draw is impossible.
Type type_of(const rng::Draw& draw, const Shape& shape);

// How many terms a reduction combines for each result.
std::int64_t reduced_length(const Attributes& attributes, const Shape& shape);

// Throws Error unless the indices of a gather or a scatter_add are in range. This reads them on the host.
void check_indices(const Call& call, std::span<const Tensor> inputs);

// The positions at which the indices name each row: those of row r are from starts[r] to starts[r + 1], in order.
struct RowGroups {
  std::vector<std::int32_t> starts;
  std::vector<std::int32_t> positions;
};

RowGroups group_by_row(const Tensor& indices, std::int64_t rows);

// The operand with the reduced axes last, so that each result's terms are adjacent and in order.
Tensor with_reduced_axes_last(Device& device, const Attributes& attributes, const Tensor& x);

// Infers the result's type and runs the call.
Tensor evaluate(Device& device, const Call& call, std::span<const Tensor> inputs);

class Backend : public Device {
 public:
  explicit Backend(Numerics numerics) : numerics_(numerics) {}

  Tensor run(const Call& call, std::span<const Tensor> inputs, const Type& result) override;
  Kernel prepare(const Fusion& fusion) override;

 protected:
  Numerics numerics() const { return numerics_; }

  // Operands and results are never empty. Those of reduce, multiply and scatter_add have a working dtype.
  virtual std::vector<Tensor> map(const Program& program, std::span<const Tensor> inputs) = 0;
  virtual Tensor reduce(Reducer reducer, const Tensor& x, Extent extent, const Type& result) = 0;
  virtual Tensor multiply(const Product& product, const Tensor& a, const Tensor& b, const Type& result) = 0;
  virtual Tensor gather(const Tensor& x, const Tensor& indices, const Type& result) = 0;
  virtual Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& updates) = 0;
  // `padded` says that the pieces leave gaps, which are to be zero.
  virtual Tensor assemble(std::span<const Piece> pieces, bool padded, const Type& result) = 0;

 private:
  Tensor cast(const Tensor& x, DType dtype);
  Tensor widen(const Tensor& x);
  Tensor run_reduction(const Call& call, Tensor x, const Type& result);
  Tensor run_layout(const Call& call, std::span<const Tensor> inputs, const Type& result);

  Numerics numerics_;
};

}  // namespace samebits::ops
